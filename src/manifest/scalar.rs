//! What an unquoted YAML scalar means to Kubernetes, which reads YAML 1.1 through Go: `yes` is true and `0644` is 420.

use serde_json::Value;

pub(super) fn resolve(plain: &str) -> Result<Value, &'static str> {
    Ok(match plain {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if matches!(plain.strip_prefix(['+', '-']).unwrap_or(plain), ".inf" | ".Inf" | ".INF")
            || matches!(plain, ".nan" | ".NaN" | ".NAN") =>
        {
            return Err("Kubernetes has no infinity or NaN; put the value in quotes");
        }
        _ => number(plain).unwrap_or_else(|| plain.into()),
    })
}

/// Go's reader of YAML 1.2 keeps the older forms of numbers, and writes a date out as its first moment.
pub(super) fn resolve_1_2(plain: &str) -> Result<Value, &'static str> {
    Ok(match resolve(plain)? {
        Value::Bool(value) if !plain.eq_ignore_ascii_case(&value.to_string()) => plain.into(),
        _ if plain.len() == "2030-01-31".len() && plain.parse::<jiff::civil::Date>().is_ok() => {
            format!("{plain}T00:00:00Z").into()
        }
        value => value,
    })
}

fn number(plain: &str) -> Option<Value> {
    match plain.chars().next()? {
        '.' => float(plain),
        '0'..='9' | '+' | '-' => {
            let digits = plain.replace('_', "");
            integer(&digits).or_else(|| float(&digits))
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.get(..2) {
        Some("0x" | "0X") => (16, &unsigned[2..]),
        Some("0o" | "0O") => (8, &unsigned[2..]),
        Some("0b" | "0B") => (2, &unsigned[2..]),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let size = i128::from_str_radix(digits, radix).ok()?;
    let signed = if text.starts_with('-') { -size } else { size };
    i64::try_from(signed).map(Value::from).or_else(|_| u64::try_from(signed).map(Value::from)).ok()
}

fn float(text: &str) -> Option<Value> {
    // Rust also reads `inf` and `nan`; the test for finiteness turns those away.
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    Some(if is_whole { (number as i64).into() } else { number.into() })
}
