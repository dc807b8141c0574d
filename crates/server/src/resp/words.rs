//! Redis's quoting, which inline commands and redis.conf share.

/// The words of a line, or `None` if its quotes are unbalanced.
pub(crate) fn split(mut line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Some(words);
        }
        let bare = line.iter().take_while(|byte| !byte.is_ascii_whitespace() && !b"\"'".contains(byte)).count();
        let mut word = line[..bare].to_vec();
        line = &line[bare..];
        if let [quote @ (b'"' | b'\''), rest @ ..] = line {
            line = unquote(*quote, rest, &mut word)?;
        }
        words.push(word);
    }
}

/// Returns what follows the closing quote, which must end the word.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, rest) = match (quote, text) {
            (b'"', [b'\\', b'x', high, low, rest @ ..]) if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (hex(high)? << 4 | hex(low)?, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => {
                (b"nrtba".iter().position(|name| name == escaped).map_or(*escaped, |at| b"\n\r\t\x08\x07"[at]), rest)
            }
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => {
                return rest.first().is_none_or(u8::is_ascii_whitespace).then_some(rest);
            }
            (_, [byte, rest @ ..]) => (*byte, rest),
            (_, []) => return None,
        };
        word.push(byte);
        text = rest;
    }
}

/// One line of ASCII that [`split`] reads back as exactly this word.
pub(crate) fn quote(word: &[u8]) -> String {
    let is_plain = !word.is_empty() && word.iter().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(byte));
    if is_plain { word.escape_ascii().to_string() } else { format!("\"{}\"", word.escape_ascii()) }
}

/// Appends a word in quotes, as `MONITOR` shows it.
pub(crate) fn show(word: &[u8], line: &mut Vec<u8>) {
    line.push(b'"');
    for &byte in word {
        match byte {
            0x07 => line.extend(b"\\a"),
            0x08 => line.extend(b"\\b"),
            b'\'' => line.push(byte),
            _ => line.extend(byte.escape_ascii()),
        }
    }
    line.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_follow_redis() {
        assert_eq!(split(br#" a "b\x41\n\q" 'c\'\n' "" "#).unwrap(), [&b"a"[..], b"bA\nq", br"c'\n", b""]);
        assert_eq!((split(b"\"open"), split(b"'a'b")), (None, None));
    }

    #[test]
    fn every_byte_survives_quoting() {
        let word: Vec<u8> = (0..=255).collect();
        assert!(!quote(&word).contains(['\r', '\n']));
        let mut shown = Vec::new();
        show(&word, &mut shown);
        assert!(shown.iter().all(|byte| (b' '..=b'~').contains(byte)));
        assert_eq!([split(quote(&word).as_bytes()).unwrap(), split(&shown).unwrap()].concat(), [&word[..]; 2]);
    }
}
