//! Hash slots, and reading what a cluster says about them.

use redis::Value;
use std::ops::RangeInclusive;

pub(super) const SLOTS: u16 = 16384;

/// A host and a port.
pub(super) type Address = (String, u16);

#[derive(Debug, PartialEq)]
pub(super) struct SlotRange {
    pub(super) slots: RangeInclusive<u16>,
    pub(super) primary: Address,
    pub(super) replicas: Vec<Address>,
}

#[derive(PartialEq)]
pub(super) struct SlotSet(Vec<bool>);

impl SlotSet {
    pub(super) fn contains(&self, slot: u16) -> bool {
        self.0[usize::from(slot)]
    }
}

/// The `redis` crate computes this too, but keeps the number private.
pub(super) fn slot_of(key: &[u8]) -> u16 {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        rest.iter().position(|&byte| byte == b'}').filter(|&length| length > 0).map(|length| &rest[..length])
    });
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS
}

/// From `CLUSTER NODES`: the slots that the answering node owns and is not migrating away.
pub(super) fn settled_slots(nodes: &str) -> Option<SlotSet> {
    let is_myself = |line: &&str| line.split(' ').nth(2).is_some_and(|flags| flags.split(',').any(|f| f == "myself"));
    let mut settled = vec![false; SLOTS.into()];
    // Ranges come first, then `[slot->-node]` for a migration and `[slot-<-node]` for an import.
    for field in nodes.lines().find(is_myself)?.split_whitespace().skip(8) {
        if let Some(transfer) = field.strip_prefix('[') {
            *settled.get_mut(transfer.split('-').next()?.parse::<usize>().ok()?)? = false;
        } else {
            let (first, last) = field.split_once('-').unwrap_or((field, field));
            settled.get_mut(first.parse::<usize>().ok()?..=last.parse().ok()?)?.fill(true);
        }
    }
    Some(SlotSet(settled))
}

/// From `CLUSTER SLOTS`. Ranges whose primary has no known address are left out.
pub(super) fn slot_ranges(reply: &Value, answering_host: &str) -> Option<Vec<SlotRange>> {
    let slot = |number: i64| u16::try_from(number).ok().filter(|&slot| slot < SLOTS);
    let node = |node: &Value| match node.as_sequence()? {
        [Value::BulkString(host), Value::Int(port), ..] => address(str::from_utf8(host).ok()?, *port, answering_host),
        [Value::Nil, Value::Int(port), ..] => address("", *port, answering_host),
        _ => None,
    };
    let mut ranges = Vec::new();
    for range in reply.as_sequence()? {
        let [Value::Int(first), Value::Int(last), primary, replicas @ ..] = range.as_sequence()? else { return None };
        if let Some(primary) = node(primary) {
            let replicas = replicas.iter().filter_map(node).collect();
            ranges.push(SlotRange { slots: slot(*first)?..=slot(*last)?, primary, replicas });
        }
    }
    Some(ranges)
}

/// From what follows `MOVED` or `ASK`, such as `3999 10.0.0.7:6381`.
pub(super) fn redirection_target(details: &str, answering_host: &str) -> Option<Address> {
    let (host, port) = details.split_once(' ')?.1.rsplit_once(':')?;
    address(host.trim_matches(['[', ']']), port.parse().ok()?, answering_host)
}

/// An empty host stands for that of the node that answered, and `?` for an unknown one.
fn address(host: &str, port: i64, answering_host: &str) -> Option<Address> {
    let host = if host.is_empty() { answering_host } else { host };
    (host != "?").then_some((host.to_owned(), port.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_hash_tag_counts_and_only_if_it_is_not_empty() {
        assert_eq!(slot_of(b"123456789"), 0x31C3);
        assert_eq!(slot_of(b"a{123456789}{b}"), 0x31C3);
        assert_eq!(slot_of(b"a{{b}}"), slot_of(b"{b"));
        assert_ne!(slot_of(b"a{}{123456789}"), 0x31C3);
    }

    #[test]
    fn slots_in_transfer_are_not_settled() {
        let nodes = "a h:1@2 master - 0 0 1 connected 20-30\n\
                     b h:3@4 myself,master - 0 0 2 connected 0-3 7 [2->-a] [21-<-a]\n";
        let settled = settled_slots(nodes).unwrap();
        assert_eq!((0..SLOTS).filter(|&slot| settled.contains(slot)).collect::<Vec<_>>(), [0, 1, 3, 7]);
        assert!(settled_slots("b h:3@4 myself,master - 0 0 2 connected 0-16384").is_none());
        assert!(settled_slots("").is_none());
    }

    #[test]
    fn redirections_name_a_host_or_imply_one() {
        assert_eq!(redirection_target("1 ::1:7000", "here"), Some(("::1".into(), 7000)));
        assert_eq!(redirection_target("1 :7000", "here"), Some(("here".into(), 7000)));
        assert_eq!(redirection_target("1 ?:7000", "here"), None);
    }

    #[test]
    fn a_slot_map_out_of_range_is_refused() {
        let node = Value::Array(vec![Value::Nil, Value::Int(7000)]);
        let map = |last| Value::Array(vec![Value::Array(vec![Value::Int(0), Value::Int(last), node.clone()])]);
        let expected = SlotRange { slots: 0..=16383, primary: ("here".into(), 7000), replicas: vec![] };
        assert_eq!(slot_ranges(&map(16383), "here"), Some(vec![expected]));
        assert_eq!(slot_ranges(&map(16384), "here"), None);
    }
}
