//! Takes out of replies what may rightly differ.

use crate::wire::Frame;

/// Commands whose replies have no fixed order, with the number of strings in each element.
const UNORDERED: [(&str, usize); 16] = [
    ("keys", 1),
    ("scan", 1),
    ("hgetall", 2),
    ("hkeys", 1),
    ("hvals", 1),
    ("hscan", 2),
    ("hrandfield", 1),
    ("smembers", 1),
    ("sinter", 1),
    ("sunion", 1),
    ("sdiff", 1),
    ("sscan", 1),
    ("srandmember", 1),
    ("spop", 1),
    ("zscan", 2),
    ("zrandmember", 1),
];

/// The command that a generated script runs, or else the command itself.
pub fn unwrapped(command: &[String]) -> &[String] {
    let keys = command.get(2).filter(|_| command[0].starts_with("eval")).and_then(|count| count.parse::<usize>().ok());
    keys.and_then(|keys| command.get(3 + keys..)).filter(|inner| !inner.is_empty()).unwrap_or(command)
}

/// Takes out order, the time that has passed, and the server's name.
pub fn normalize(command: &[String], reply: &mut Frame) {
    let command = unwrapped(command);
    let name = command[0].as_str();
    let width = UNORDERED.iter().find(|(other, _)| *other == name).map(|(_, width)| *width);
    let width = if command.last().is_some_and(|word| word == "novalues") { Some(1) } else { width };
    match (reply, width) {
        (Frame::List(_, items), _) if name == "hello" => items.clear(),
        (Frame::List(_, items), _) if name == "pubsub" && command[1] == "channels" => items.sort(),
        (Frame::List(_, items), _) if name == "client" && command[1] == "trackinginfo" => {
            for item in items {
                if let Frame::List(_, flags_or_prefixes) = item {
                    flags_or_prefixes.sort();
                }
            }
        }
        (Frame::List(_, parts), _) if name.ends_with("scan") && matches!(parts[..], [_, Frame::List(..)]) => {
            normalize(command, &mut parts[1]);
        }
        (Frame::List(_, items), Some(width)) => {
            let is_flat_pairs =
                command.len() == 4 && name.contains("rand") && matches!(items.first(), Some(Frame::Bulk(..)));
            let mut elements: Vec<_> = items.chunks(if is_flat_pairs { 2 } else { width }).map(<[_]>::to_vec).collect();
            elements.sort();
            *items = elements.concat();
        }
        (Frame::Line(':', time), _)
            if (name.ends_with("ttl") || name.ends_with("expiretime")) && !time.starts_with('-') =>
        {
            let seconds = time.parse::<f64>().unwrap() / if name.starts_with('p') { 1000.0 } else { 1.0 };
            let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
            let left = if name.ends_with("ttl") { seconds } else { seconds - now };
            // A deadline that was given as such must come back exactly.
            if name.ends_with("ttl") || left < 1e7 {
                *time = format!("{:.0}", left / 1e6);
            }
        }
        _ => {}
    }
}
