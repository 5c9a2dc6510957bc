//! Signals as an image's configuration names them.

/// Linux's signals on x86-64, from 1 on.
const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD \
    CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
const REAL_TIME: std::ops::RangeInclusive<i32> = 34..=64;

/// Reads `SIGINT`, `int`, `2` and `SIGRTMIN+3`, as Docker does.
pub fn signal_number(text: &str) -> Option<i32> {
    let name = text.to_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    let real_time = |start: &str, from: i32| {
        let offset = name.strip_prefix(start)?;
        let offset = if offset.is_empty() { 0 } else { offset.parse::<i8>().ok()? };
        Some(from + i32::from(offset)).filter(|it| REAL_TIME.contains(it))
    };
    let named = (1..).zip(NAMES.split(' ')).find(|(_, it)| *it == name).map(|(number, _)| number);
    named
        .or_else(|| real_time("RTMIN", *REAL_TIME.start()))
        .or_else(|| real_time("RTMAX", *REAL_TIME.end()))
        .or_else(|| text.parse().ok().filter(|it| (1..=*REAL_TIME.end()).contains(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_are_read() {
        let read = ["SIGTERM", "winch", "31", "SIGSYS", "SIGRTMIN+3", "RTMAX-1"].map(signal_number);
        assert_eq!(read, [15, 28, 31, 31, 37, 63].map(Some));
        assert_eq!(["", "0", "65", "SIG2", "RTMIN-1"].map(signal_number), [None; 5]);
    }
}
