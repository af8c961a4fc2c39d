//! This process's memory, as Linux reports it.

use std::fs;

/// A field of `/proc/self/status`, such as `VmRSS:`, or `?` where there is none.
pub fn mebibytes(field: &str) -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
    kibibytes.map_or("?".into(), |size| (size >> 10).to_string())
}
