//! What the kernel has counted in the helper's network namespace.

#[derive(PartialEq)]
pub struct Counters {
    ipv4: String,
    ipv6: String,
    sockets: Option<String>,
}

impl Counters {
    pub fn read() -> Self {
        let read = |name| std::fs::read_to_string(format!("/proc/self/net/{name}"));
        Self {
            ipv4: read("snmp").unwrap_or_default(),
            ipv6: read("snmp6").unwrap_or_default(),
            // Later lines count the sockets of the whole machine.
            sockets: read("sockstat").ok().and_then(|text| Some(text.lines().next()?.to_owned())),
        }
    }

    /// Whether no packet was sent since `before`, and no socket is left.
    pub fn is_untouched_since(&self, before: &Self) -> bool {
        self == before && self.sockets.is_some()
    }

    /// Whether a packet had no route, or found no one listening on loopback, which is where a
    /// resolver without configuration sends its queries.
    pub fn has_tried_to_leave(&self) -> bool {
        let rows: Vec<&str> = self.ipv4.lines().collect();
        let tables =
            rows.chunks_exact(2).flat_map(|pair| pair[0].split(' ').zip(pair[1].split(' ')));
        let lists = self.ipv6.lines().filter_map(|line| line.split_once(char::is_whitespace));
        tables.chain(lists).any(|(name, count)| {
            (name.ends_with("OutNoRoutes") || name.ends_with("NoPorts")) && count.trim() != "0"
        })
    }
}
