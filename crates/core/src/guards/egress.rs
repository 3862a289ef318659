//! Which hosts a sandbox may reach through the gateway.

use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use serde::Deserialize;

/// The registries of cargo, npm, yarn, pip, Go, RubyGems, Maven and Gradle.
pub const REGISTRIES: &[&str] = &[
    "index.crates.io",
    "static.crates.io",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "pypi.org",
    "files.pythonhosted.org",
    "proxy.golang.org",
    "sum.golang.org",
    "rubygems.org",
    "index.rubygems.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "plugins.gradle.org",
    "plugins-artifacts.gradle.org",
    "services.gradle.org",
    "repo.yarnpkg.com",
];

/// Whether `authority`, a host with its port, is one of the [`REGISTRIES`].
pub fn is_registry(authority: &str) -> bool {
    let Some((host, Ok(port))) = authority
        .rsplit_once(':')
        .map(|(host, port)| (host, port.parse()))
    else {
        return false;
    };
    REGISTRIES
        .iter()
        .filter_map(|registry| registry.parse::<HostRule>().ok())
        .any(|rule| rule.allows(host, port))
}

/// `host` or `*.domain`, on ports 80 and 443 unless it ends in `:port`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostRule {
    host: String,
    port: Option<u16>,
    may_be_private: bool,
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!(
                "`{text}` is not a host; write `example.com`, `*.example.com` or `example.com:8443`"
            )
        };
        let rule = text.trim().to_ascii_lowercase();
        let (host, port) = match rule.split_once(':') {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| invalid())?)),
            None => (rule.as_str(), None),
        };
        if !is_host_name(host.strip_prefix("*.").unwrap_or(host)) {
            return Err(invalid());
        }
        Ok(Self {
            host: host.to_owned(),
            port,
            may_be_private: false,
        })
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl HostRule {
    /// The same rule, for a host that may be [on a private network](is_on_private_network).
    pub fn private(self) -> Self {
        Self {
            may_be_private: true,
            ..self
        }
    }

    pub fn may_be_private(&self) -> bool {
        self.may_be_private
    }

    pub fn allows(&self, host: &str, port: u16) -> bool {
        let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        let named = match self.host.strip_prefix('*') {
            Some(domain) => host.ends_with(domain),
            None => host == self.host,
        };
        named
            && is_host_name(&host)
            && self
                .port
                .map_or(matches!(port, 80 | 443), |allowed| allowed == port)
    }
}

fn is_host_name(host: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    host.split('.').all(is_label)
}

/// Whether `address` is one that a company gives its own servers. Loopback is not, and neither is
/// any address of a cloud's metadata service, which hands out credentials.
pub fn is_on_private_network(address: IpAddr) -> bool {
    // Most clouds use a link-local address for that. These are Alibaba's, and the IPv6 prefixes of
    // AWS, Google, Oracle, Scaleway and Linode.
    const METADATA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
    const METADATA_PREFIXES: [[u16; 2]; 5] = [
        [0xfd00, 0xec2],
        [0xfd20, 0xce],
        [0xfd00, 0xc1],
        [0xfd00, 0x42],
        [0xfd00, 0xa9fe],
    ];
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_private() || is_carrier_grade(v4) && v4 != METADATA,
        IpAddr::V6(v6) => {
            v6.is_unique_local()
                && !METADATA_PREFIXES
                    .iter()
                    .any(|prefix| v6.segments().starts_with(prefix))
        }
    }
}

/// 100.64.0.0/10, which VPNs such as Tailscale also use.
fn is_carrier_grade(address: Ipv4Addr) -> bool {
    let [a, b, ..] = address.octets();
    a == 100 && (64..128).contains(&b)
}

/// Whether `address` lies on the public internet, not on this machine or its private networks.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let [a, b, c, _] = v4.octets();
            let protocol_assignments = (a, b, c) == (192, 0, 0);
            let special = a == 0 || a >= 224 || is_carrier_grade(v4) || protocol_assignments;
            !(v4.is_loopback() || v4.is_private() || v4.is_link_local() || special)
        }
        IpAddr::V6(v6) => {
            let embedded = |high: u16, low: u16| {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            };
            match v6.segments() {
                // NAT64 and 6to4 carry an IPv4 address, which is where the packet ends up.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    embedded(high, low)
                }
                // Teredo carries an obfuscated IPv4 address.
                [0x2001, 0, ..] => false,
                [first, ..] => (0x2000..0x4000).contains(&first),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_whole_labels_and_its_ports() {
        let allows = |rule: &str, host, port| rule.parse::<HostRule>().unwrap().allows(host, port);
        assert!(allows("pypi.org", "PyPI.org.", 443));
        assert!(allows("*.example.com", "a.b.example.com", 80));
        assert!(allows("example.com:8443", "example.com", 8443));
        assert!(!allows("pypi.org", "pypi.org", 22));
        assert!(!allows("pypi.org", "pypi.org.example.com", 443));
        assert!(!allows("*.example.com", "badexample.com", 443));
        assert!(!allows("*.example.com", "a\0.example.com", 443));
        assert!(!allows("example.com:8443", "example.com", 443));
    }

    #[test]
    fn a_url_or_a_bare_star_is_no_rule() {
        for rule in [
            "https://example.com",
            "*",
            "",
            "example.com/path",
            "a.*.com",
        ] {
            assert!(rule.parse::<HostRule>().is_err(), "{rule}");
        }
        assert!(
            REGISTRIES
                .iter()
                .all(|host| host.parse::<HostRule>().is_ok())
        );
    }

    #[test]
    fn only_the_public_internet_is_public() {
        let inside = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 \
                      ::1 :: fe80::1 fd00::1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::";
        for address in inside.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["203.0.113.7", "2001:db8::1", "64:ff9b::203.0.113.7"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_private_network_has_neither_this_machine_nor_a_metadata_service() {
        let is_private = |address: &str| is_on_private_network(address.parse().unwrap());
        for address in [
            "10.1.2.3",
            "172.16.0.1",
            "192.168.1.1",
            "100.64.0.1",
            "::ffff:10.1.2.3",
            "fd12::1",
        ] {
            assert!(is_private(address), "{address}");
        }
        for address in [
            "127.0.0.1",
            "::1",
            "0.0.0.0",
            "169.254.169.254",
            "100.100.100.200",
            "fd00:ec2::254",
            "fd20:ce::254",
            "fe80::1",
        ] {
            assert!(!is_private(address), "{address}");
        }
    }
}
