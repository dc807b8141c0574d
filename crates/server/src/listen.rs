//! Opening the sockets, and admitting those who connect.

use crate::config::{Limits, Values};
use crate::connection::{Connection, turn_away};
use crate::error::Error;
use crate::session::Session;
use crate::state::State;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;

/// The pause after `accept` fails, as it does while file descriptors are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// As in Redis, a silent peer is dropped after twice `tcp-keepalive`: once idle, and once in probes.
const KEEPALIVE_PROBES: u32 = 3;

/// Linux refuses more, and would then use its own two hours.
const LONGEST_KEEPALIVE: Duration = Duration::from_secs(32_767);

const DENIED: Error = Error::fixed(
    "DENIED This server is in protected mode and has no password, so it serves only the loopback interface. \
     Set requirepass, or on a trusted network set protected-mode to no.",
);

#[derive(Default)]
pub(crate) struct Listeners {
    tcp: Vec<TcpListener>,
    #[cfg(unix)]
    unix: Option<unix::Listener>,
}

fn failed(place: impl std::fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot listen on {place}: {error}"))
}

fn open_tcp(host: &str, port: u16, backlog: i32) -> io::Result<TcpListener> {
    let address = match host {
        "*" => SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), port),
        "::*" => SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), port),
        _ => (host, port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable)?,
    };
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    TcpListener::from_std(socket.into())
}

impl Listeners {
    /// Call it within a runtime.
    pub(crate) fn open(values: &Values) -> io::Result<Self> {
        let mut listeners = Self::default();
        let (mut port, path) = (values.number("port") as u16, values.text("unixsocket"));
        // Beside a Unix socket, port 0 means no TCP, as in Redis. Alone it asks for a free port.
        for host in values.text("bind").split_whitespace().filter(move |_| port != 0 || path.is_empty()) {
            let optional = host.strip_prefix('-');
            match open_tcp(optional.unwrap_or(host), port, values.number("tcp-backlog") as i32) {
                Ok(listener) => {
                    port = listener.local_addr()?.port();
                    listeners.tcp.push(listener);
                }
                Err(error) if optional.is_some() && error.kind() != ErrorKind::AddrInUse => {}
                Err(error) => return Err(failed(format_args!("{host} port {port}"), error)),
            }
        }
        match &*values.text("unixsocket") {
            "" if listeners.tcp.is_empty() => return Err(io::Error::other("`bind` names no address to listen on")),
            "" => {}
            #[cfg(unix)]
            path => {
                let listener = unix::Listener::open(path, values);
                listeners.unix = Some(listener.map_err(|error| failed(path, error))?);
            }
            #[cfg(not(unix))]
            path => return Err(failed(path, ErrorKind::Unsupported.into())),
        }
        Ok(listeners)
    }

    pub(crate) fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        self.tcp.iter().map(TcpListener::local_addr).collect()
    }

    /// Call it within a runtime.
    pub(crate) fn start(self, server: &Arc<State>) {
        for listener in self.tcp {
            tokio::spawn(accept_tcp(listener, server.clone()));
        }
        #[cfg(unix)]
        if let Some(listener) = self.unix {
            tokio::spawn(listener.accept(server.clone()));
        }
    }
}

fn is_denied(peer: IpAddr, limits: &Limits) -> bool {
    limits.is_protected && !limits.has_password() && !peer.to_canonical().is_loopback()
}

fn keep_alive(socket: &Socket, time: Duration) -> io::Result<()> {
    let time = time.min(LONGEST_KEEPALIVE);
    let keepalive = TcpKeepalive::new().with_time(time);
    #[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd", target_os = "netbsd", windows))]
    let keepalive =
        keepalive.with_interval((time / KEEPALIVE_PROBES).max(Duration::from_secs(1))).with_retries(KEEPALIVE_PROBES);
    socket.set_tcp_keepalive(&keepalive)
}

async fn accept_tcp(listener: TcpListener, server: Arc<State>) {
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let limits = server.settings.limits();
        // These fail only if the peer has already gone, which its first read will show.
        _ = stream.set_nodelay(true);
        if let Some(time) = limits.keepalive {
            _ = keep_alive(&SockRef::from(&stream), time);
        }
        let local = stream.local_addr().map(|address| address.to_string()).unwrap_or_default();
        let (reader, writer) = stream.into_split();
        if is_denied(peer.ip(), &limits) {
            server.stats.rejected_connections.add(1);
            tokio::spawn(turn_away(reader, writer, DENIED));
        } else {
            admit(&server, reader, writer, [peer.to_string(), local]);
        }
    }
}

fn admit<R, W>(server: &Arc<State>, reader: R, writer: W, addresses: [String; 2])
where
    R: AsyncRead + Unpin + Send + 'static,
    W: AsyncWrite + Unpin + Send + 'static,
{
    server.clients.admit(addresses, server.settings.limits().most_clients, |client| {
        let server = server.clone();
        let task = tokio::spawn(async move {
            let Some(client) = client else {
                server.stats.rejected_connections.add(1);
                return turn_away(reader, writer, Error::fixed("ERR max number of clients reached")).await;
            };
            server.stats.connections.add(1);
            Connection::new(reader, writer, Session::new(&server, &client)).serve().await
        });
        task.abort_handle()
    });
}

#[cfg(unix)]
mod unix {
    use super::{ACCEPT_PAUSE, Arc, Domain, Socket, State, Type, Values, admit, io};
    use nix::unistd::Group;
    use socket2::SockAddr;
    use std::fs;
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
    use std::os::unix::net::UnixStream;
    use tokio::net::UnixListener;

    pub(super) struct Listener {
        socket: UnixListener,
        file: SocketFile,
    }

    pub(super) struct SocketFile(String);

    impl Drop for SocketFile {
        fn drop(&mut self) {
            _ = fs::remove_file(&self.0);
        }
    }

    /// Gives the socket its group and permissions while nobody can connect to it.
    pub(super) fn bind(path: &str, values: &Values) -> io::Result<(Socket, SocketFile)> {
        // Only a socket that nobody serves is ours to replace.
        if fs::metadata(path).is_ok_and(|file| file.file_type().is_socket()) && UnixStream::connect(path).is_err() {
            fs::remove_file(path)?;
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        let (file, name) = (SocketFile(path.to_owned()), values.text("unixsocketgroup"));
        if !name.is_empty() {
            let failed = |reason: &dyn std::fmt::Display| io::Error::other(format!("unixsocketgroup {name}: {reason}"));
            let group = Group::from_name(&name).map_err(|error| failed(&error))?;
            let group = group.ok_or_else(|| failed(&"there is no such group"))?;
            chown(path, None, Some(group.gid.as_raw())).map_err(|error| failed(&error))?;
        }
        if let Ok(mode @ 1..) = u32::from_str_radix(&values.text("unixsocketperm"), 8) {
            fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
        }
        Ok((socket, file))
    }

    impl Listener {
        pub(super) fn open(path: &str, values: &Values) -> io::Result<Self> {
            let (socket, file) = bind(path, values)?;
            socket.set_nonblocking(true)?;
            socket.listen(values.number("tcp-backlog") as i32)?;
            Ok(Self { socket: UnixListener::from_std(socket.into())?, file })
        }

        pub(super) async fn accept(self, server: Arc<State>) {
            loop {
                match self.socket.accept().await.map(|(stream, _)| stream.into_split()) {
                    Ok((reader, writer)) => {
                        admit(&server, reader, writer, [0, 1].map(|_| format!("{}:0", self.file.0)))
                    }
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::directives::known;

    #[test]
    #[cfg(target_os = "linux")]
    fn keepalive_probes_three_times_in_the_idle_time() {
        for (setting, idle, interval) in [(300, 300, 100), (1, 1, 1), (100_000, 32_767, 10_922)] {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            keep_alive(&socket, Duration::from_secs(setting)).unwrap();
            assert_eq!(socket.tcp_keepalive_time().unwrap().as_secs(), idle);
            assert_eq!(socket.tcp_keepalive_interval().unwrap().as_secs(), interval);
            assert_eq!(socket.tcp_keepalive_retries().unwrap(), 3);
        }
    }

    #[test]
    #[cfg(unix)]
    fn a_unix_socket_has_its_permissions_before_it_listens() {
        use std::os::unix::{fs::PermissionsExt, net::UnixStream};
        let (directory, mut values) = (tempfile::tempdir().unwrap(), Values::default());
        let path = directory.path().join("socket");
        values.set(known("unixsocketperm"), b"660").unwrap();
        let _bound = unix::bind(path.to_str().unwrap(), &values).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o660);
        assert_eq!(UnixStream::connect(&path).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    }

    #[test]
    fn protected_mode_denies_only_remote_peers_with_no_password() {
        let denies = |peer: &str, name, value: &str| {
            let mut values = Values::default();
            values.set(known(name), value.as_bytes()).unwrap();
            is_denied(peer.parse().unwrap(), &Limits::new(&values, 0))
        };
        assert!(denies("192.0.2.1", "bind", "*") && denies("::ffff:192.0.2.1", "bind", "*"));
        assert!(["127.0.0.1", "::1", "::ffff:127.0.0.1"].iter().all(|peer| !denies(peer, "bind", "*")));
        assert!(!denies("192.0.2.1", "requirepass", "secret") && !denies("192.0.2.1", "protected-mode", "no"));
    }
}
