//! The `plimsoll-sim` command.

fn main() -> std::process::ExitCode {
    plimsoll_sim::main()
}
