//! Lua's numbers to and from text, as Redis and C have them.

/// C's cast on x86-64, where all that is out of range becomes the least integer.
pub(super) fn truncate(number: f64) -> i64 {
    if number < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}

fn non_finite(number: f64) -> String {
    format!("{}{}", if number.is_sign_negative() { "-" } else { "" }, if number.is_nan() { "nan" } else { "inf" })
}

fn split_exponent(text: &str) -> (&str, i32) {
    let (mantissa, exponent) = text.split_once('e').expect("the format has an exponent");
    (mantissa, exponent.parse().expect("an exponent is an integer"))
}

/// The shortest text that reads back as `number`, which is how Redis gives one to a command.
pub(super) fn shortest(number: f64) -> String {
    if !number.is_finite() {
        return non_finite(number);
    }
    if number.fract() == 0.0 && number.abs() <= (1u64 << 62) as f64 {
        return itoa::Buffer::new().format(number as i64).into();
    }
    let text = format!("{number:e}");
    let (mantissa, exponent) = split_exponent(&text);
    let last_place = exponent + 1 - mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let is_plain = (-6..8).contains(&last_place) || last_place < 0 && exponent.abs() < 4;
    if is_plain { number.to_string() } else { format!("{mantissa}e{exponent:+}") }
}

/// C's `%.*g`, for 1 to 17 digits.
pub(super) fn general(number: f64, digits: usize) -> String {
    if !number.is_finite() {
        return non_finite(number);
    }
    if number != 0.0 && number.fract() == 0.0 && number.abs() < 10u64.pow(digits as u32) as f64 {
        return itoa::Buffer::new().format(number as i64).into();
    }
    let trim =
        |text: &str| if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.into();
    let text = format!("{number:.*e}", digits - 1);
    let (mantissa, exponent) = split_exponent(&text);
    if (-4..digits as i32).contains(&exponent) {
        trim(&format!("{number:.*}", (digits as i32 - 1 - exponent) as usize))
    } else {
        trim(mantissa) + &*format!("e{exponent:+03}")
    }
}

/// The number that starts `text`, and its length, as C's `strtod` finds them.
pub(super) fn parse_prefix(text: &[u8]) -> Option<(f64, usize)> {
    let signed = |at: usize| at + usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let run = |at: usize, radix| at + text[at..].iter().take_while(|&&byte| char::from(byte).is_digit(radix)).count();
    let has =
        |at: usize, word: &[u8]| text.get(at..at + word.len()).is_some_and(|part| part.eq_ignore_ascii_case(word));
    let parse = |from: usize, to: usize| str::from_utf8(&text[from..to]).ok()?.parse::<f64>().ok();
    let start = signed(0);
    if let Some(word) = [&b"infinity"[..], b"inf", b"nan"].into_iter().find(|word| has(start, word)) {
        return Some((parse(0, start + word.len())?, start + word.len()));
    }
    let is_hex = has(start, b"0x") && {
        let digit = start + 2 + usize::from(has(start + 2, b"."));
        run(digit, 16) > digit
    };
    let (first, radix, marker) = if is_hex { (start + 2, 16, b"p") } else { (start, 10, b"e") };
    let point = run(first, radix);
    let last = if has(point, b".") { run(point + 1, radix) } else { point };
    let exponent = has(last, marker).then(|| signed(last + 1)).filter(|&at| run(at, 10) > at);
    let end = exponent.map_or(last, |at| run(at, 10));
    if !is_hex {
        return Some((parse(0, end)?, end));
    }
    let digits = text[first..last].iter().filter_map(|&byte| char::from(byte).to_digit(16));
    let whole = digits.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit));
    let scale = if end > last { parse(last + 1, end)? } else { 0.0 } - 4.0 * (last - point).saturating_sub(1) as f64;
    Some((whole * scale.exp2() * if text[0] == b'-' { -1.0 } else { 1.0 }, end))
}
