//! JSON to Lua's values.

use super::settings::Settings;
use crate::lua::fault::{Fallible, Fault};
use crate::lua::host::Pacer;
use crate::lua::memory::{Buffer, string};
use crate::lua::numbers::parse_prefix;
use mlua::{Lua, Table, Value};

enum Token {
    Scalar(Value),
    /// A bracket, a colon or a comma.
    Mark(u8),
    End,
    Invalid(&'static str),
}

impl Token {
    /// As cjson's errors have it.
    fn name(&self) -> &'static str {
        match self {
            Self::Scalar(Value::String(_)) => "T_STRING",
            Self::Scalar(Value::Number(_)) => "T_NUMBER",
            Self::Scalar(Value::Boolean(_)) => "T_BOOLEAN",
            Self::Scalar(_) => "T_NULL",
            Self::Mark(b'{') => "T_OBJ_BEGIN",
            Self::Mark(b'}') => "T_OBJ_END",
            Self::Mark(b'[') => "T_ARR_BEGIN",
            Self::Mark(b']') => "T_ARR_END",
            Self::Mark(b':') => "T_COLON",
            Self::Mark(_) => "T_COMMA",
            Self::End => "T_END",
            Self::Invalid(problem) => problem,
        }
    }
}

/// A table that has been begun, and where its next value goes.
enum Open {
    Array(Table, usize),
    Object(Table, Value),
}

struct Decoder<'a> {
    lua: &'a Lua,
    text: &'a [u8],
    at: usize,
    /// Where the last token began, or went wrong.
    token_at: usize,
    settings: Settings,
    pacer: Pacer<'a>,
}

pub(super) fn decode(lua: &Lua, text: &[u8], settings: Settings) -> Fallible<Value> {
    if let [0, _, ..] | [_, 0, ..] = text {
        return Err(Fault::here("JSON parser does not support UTF-16 or UTF-32"));
    }
    let mut decoder = Decoder { lua, text, at: 0, token_at: 0, settings, pacer: Pacer::new(lua) };
    let value = decoder.value()?;
    match decoder.token()? {
        Token::End => Ok(value),
        other => Err(decoder.unexpected("the end", &other)),
    }
}

impl Decoder<'_> {
    fn unexpected(&self, expected: &str, found: &Token) -> Fault {
        Fault::here(format!("Expected {expected} but found {} at character {}", found.name(), self.token_at + 1))
    }

    fn value(&mut self) -> Fallible<Value> {
        let mut open = Vec::new();
        let mut token = self.token()?;
        loop {
            let mut value = match token {
                Token::Scalar(value) => value,
                Token::Mark(bracket @ (b'[' | b'{')) => {
                    let depth = open.len() + 1;
                    if depth > self.settings.decode_depth {
                        let at = self.at;
                        return Err(Fault::here(format!(
                            "Found too many nested data structures ({depth}) at character {at}"
                        )));
                    }
                    let table = self.lua.create_table()?;
                    match (bracket, self.token()?) {
                        (b'[', Token::Mark(b']')) | (b'{', Token::Mark(b'}')) => Value::Table(table),
                        (b'[', first) => {
                            open.push(Open::Array(table, 1));
                            token = first;
                            continue;
                        }
                        (_, first) => {
                            open.push(Open::Object(table, self.key(first)?));
                            token = self.token()?;
                            continue;
                        }
                    }
                }
                other => return Err(self.unexpected("value", &other)),
            };
            // Each table that this value completes is in turn a value of the one around it.
            loop {
                let Some(table) = open.pop() else { return Ok(value) };
                match self.add(table, value, &mut open)? {
                    Some(closed) => value = Value::Table(closed),
                    None => break,
                }
            }
            token = self.token()?;
        }
    }

    /// Gives the table if it ends after `value`, and otherwise puts it back in `open`.
    fn add(&mut self, table: Open, value: Value, open: &mut Vec<Open>) -> Fallible<Option<Table>> {
        match &table {
            Open::Array(table, index) => table.raw_seti(*index, value)?,
            Open::Object(table, key) => table.raw_set(key, value)?,
        }
        match (table, self.token()?) {
            (Open::Array(table, _), Token::Mark(b']')) | (Open::Object(table, _), Token::Mark(b'}')) => {
                return Ok(Some(table));
            }
            (Open::Array(table, index), Token::Mark(b',')) => open.push(Open::Array(table, index + 1)),
            (Open::Object(table, _), Token::Mark(b',')) => {
                let token = self.token()?;
                open.push(Open::Object(table, self.key(token)?));
            }
            (Open::Array(..), other) => return Err(self.unexpected("comma or array end", &other)),
            (Open::Object(..), other) => return Err(self.unexpected("comma or object end", &other)),
        }
        Ok(None)
    }

    /// Takes the colon too.
    fn key(&mut self, token: Token) -> Fallible<Value> {
        let Token::Scalar(key @ Value::String(_)) = token else {
            return Err(self.unexpected("object key string", &token));
        };
        match self.token()? {
            Token::Mark(b':') => Ok(key),
            other => Err(self.unexpected("colon", &other)),
        }
    }

    fn token(&mut self) -> Fallible<Token> {
        self.pacer.step(1)?;
        self.at += self.text[self.at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count();
        self.token_at = self.at;
        let rest = &self.text[self.at..];
        let (token, len) = match rest {
            [] | [0, ..] => (Token::End, 0),
            [b'"', ..] => return self.string(),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(*mark), 1),
            [b't', b'r', b'u', b'e', ..] => (Token::Scalar(Value::Boolean(true)), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Scalar(Value::Boolean(false)), 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Scalar(Value::NULL), 4),
            [first, ..] => {
                let (is_usual, is_lax) = (matches!(first, b'-' | b'0'..=b'9'), is_lax_number(rest));
                let is_allowed = if is_lax { self.settings.reads_any_number } else { is_usual };
                match is_allowed.then(|| parse_prefix(rest)).flatten() {
                    Some((number, len)) => (Token::Scalar(Value::Number(number)), len),
                    None => {
                        (Token::Invalid(if is_usual || is_allowed { "invalid number" } else { "invalid token" }), 0)
                    }
                }
            }
        };
        self.at += len;
        Ok(token)
    }

    fn string(&mut self) -> Fallible<Token> {
        let mut out = Buffer::new(self.lua);
        self.at += 1;
        let problem = loop {
            let rest = &self.text[self.at..];
            let (plain, rest) = rest.split_at(memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len()));
            self.at += plain.len();
            if rest.starts_with(b"\"") && out.bytes().is_empty() {
                self.at += 1;
                return Ok(Token::Scalar(string(self.lua, plain)?));
            }
            out.push(plain)?;
            let (character, len) = match rest {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(Token::Scalar(Value::String(out.finish()?)));
                }
                [b'\\', b'u', ..] => match unicode_escape(rest) {
                    Some(escape) => escape,
                    None => break "invalid unicode escape code",
                },
                [b'\\', ..] => match b"\"\\/bfnrt".iter().position(|name| Some(name) == rest.get(1)) {
                    Some(index) => (char::from(b"\"\\/\x08\x0c\n\r\t"[index]), 2),
                    None => break "invalid escape code",
                },
                _ => break "unexpected end of string",
            };
            out.push(character.encode_utf8(&mut [0; 4]))?;
            self.at += len;
        };
        self.token_at = self.at;
        Ok(Token::Invalid(problem))
    }
}

/// Whether `text` starts like a number that C reads and JSON forbids.
fn is_lax_number(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let is_word = |word: &[u8]| unsigned.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(word));
    text.starts_with(b"+")
        || matches!(unsigned, [b'0', b'x' | b'X' | b'0'..=b'9', ..])
        || is_word(b"inf")
        || is_word(b"nan")
}

/// The character of one `\uXXXX`, or of a surrogate pair of them, and the bytes that it took.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}
