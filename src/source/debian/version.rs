//! The order of Debian's versions, as section 5.6.12 of its policy defines it.

use std::cmp::Ordering;

pub fn compare(a: &str, b: &str) -> Ordering {
    let pairs = parts(a).into_iter().zip(parts(b));
    pairs.fold(Ordering::Equal, |order, (a, b)| order.then_with(|| compare_part(a, b)))
}

/// The epoch, upstream's version and Debian's revision.
fn parts(version: &str) -> [&str; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("", version));
    let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, upstream, revision]
}

fn compare_part(mut a: &str, mut b: &str) -> Ordering {
    let mut order = Ordering::Equal;
    while order.is_eq() && !(a.is_empty() && b.is_empty()) {
        order = take_run(&mut a).cmp(&take_run(&mut b));
    }
    order
}

/// Takes some text and the number after it, in a form that sorts as they do.
fn take_run<'a>(rest: &mut &'a str) -> (Vec<i32>, usize, &'a str) {
    let (text, after) =
        rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
    let (digits, after) =
        after.split_at(after.find(|c: char| !c.is_ascii_digit()).unwrap_or(after.len()));
    *rest = after;
    // A tilde comes before the end of the text, then letters, then all else.
    let weights = text.bytes().map(|byte| match byte {
        b'~' => -1,
        _ if byte.is_ascii_alphabetic() => i32::from(byte),
        _ => i32::from(byte) + 256,
    });
    let number = digits.trim_start_matches('0');
    (weights.chain([0]).collect(), number.len(), number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_in_dpkg() {
        let oldest_first =
            ["1~~", "1~rc1", "1", "1-1~bpo", "1-1", "1-1+b1", "1a", "1+ds", "1.2", "1.10", "1:0"];
        assert!(oldest_first.is_sorted_by(|a, b| compare(a, b).is_lt() && compare(b, a).is_gt()));
        assert!(compare("0:1.01-0", "1.1").is_eq());
    }
}
