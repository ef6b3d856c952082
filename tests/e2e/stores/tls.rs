//! TLS to PostgreSQL. Each URL must fare as it does with `psql`, on certificates that are made as its manual says.

use std::process::Command;

use tempfile::TempDir;

use crate::common::postgres::Postgres;
use crate::common::{BINARY, run};

/// `x509 -req` makes certificates of version 1, and none but the last has alternative names.
const MAKE: &str = r#"
set -e; umask 77
printf '[ca]\ndefault_ca = own\n[own]\ndatabase = index\ndefault_md = sha256\ndefault_crl_days = 9\n' >config
printf '[authority]\nbasicConstraints = critical,CA:true\n[named]\nsubjectAltName = DNS:elsewhere,IP:127.0.0.1\n' >>config
request() { openssl req -new -nodes -text -out $1.csr -keyout $1.key -subj /CN=$2; }
sign() { name=$1 by=$2; shift 2; openssl x509 -req -in $name.csr -text -days 9 -CA $by.crt -CAkey $by.key -CAcreateserial -out $name.crt "$@"; }
openssl req -new -x509 -days 9 -nodes -text -out self.crt -keyout self.key -subj /CN=localhost
openssl req -new -x509 -newkey ec -pkeyopt ec_paramgen_curve:secp521r1 -days 9 -nodes -out p521.crt -keyout p521.key -subj /CN=localhost
request root root; openssl x509 -req -in root.csr -days 9 -extfile config -extensions authority -signkey root.key -out root.crt
request middle middle; sign middle root -extfile config -extensions authority
request client grid; sign client root
for name in direct chained expired forged named; do request $name localhost; done
sign direct root; sign chained middle; sign expired root -days -1; sign forged client
sign named root -extfile config -extensions named
cat middle.crt >>chained.crt; cat client.crt >>forged.crt
touch index; authority='openssl ca -config config -cert root.crt -keyfile root.key'
$authority -gencrl -out empty.crl; $authority -revoke direct.crt; $authority -gencrl -out revoking.crl
mkdir -p trusting/.postgresql wrong/.postgresql known/.postgresql
cp root.crt trusting/.postgresql/root.crt; cp self.crt wrong/.postgresql/root.crt
cp client.crt known/.postgresql/postgresql.crt; cp client.key known/.postgresql/postgresql.key
install -m 644 client.key open.key
"#;

struct Site {
    server: Postgres,
    files: TempDir,
}

impl Site {
    fn new() -> Self {
        let files = tempfile::tempdir().unwrap();
        let made = run(Command::new("/bin/sh").args(["-c", MAKE]).current_dir(&files));
        assert_eq!(made.status, 0, "{made:#?}");
        let settings = "ssl = on\nssl_ca_file = 'root.crt'\nhba_file = 'data/rules.conf'\n";
        let read = |name| std::fs::read_to_string(files.path().join(name)).unwrap();
        let server = Postgres::start_with(&[
            ("postgresql.conf", settings),
            ("rules.conf", "host all all 127.0.0.1/32 trust\n"),
            ("root.crt", &read("root.crt")),
            ("server.crt", &read("self.crt")),
            ("server.key", &read("self.key")),
        ]);
        Self { server, files }
    }

    /// Restarts the server with this certificate, and this one line of `pg_hba.conf`.
    fn serve(&self, certificate: &str, rule: &str) {
        for kind in ["crt", "key"] {
            let text = std::fs::read(self.files.path().join(format!("{certificate}.{kind}"))).unwrap();
            std::fs::write(self.server.file(&format!("server.{kind}")), text).unwrap();
        }
        std::fs::write(self.server.file("rules.conf"), format!("{rule}\n")).unwrap();
        self.server.control("restart");
    }

    /// `case` is `[VARIABLE=VALUE ]HOST?OPTIONS`. Returns what Gridmill said.
    fn attempt(&self, program: &[&str], case: &str) -> String {
        let (variable, address) = case.split_once(' ').unwrap_or(("HOME=/nonexistent", case));
        let (host, options) = address.split_once('?').unwrap();
        let url = format!("{}?{options}", self.server.url().replace("127.0.0.1", host));
        let script = r#"mkdir -p cell/private; echo "$0" >cell/private/store.url; exec "$@""#;
        let manifest = r#"{"id":"a","master":"a","address":"a","listen":"127.0.0.1","port":0}"#;
        cell::files::make_directory(&self.files.path().join("cell"), 0o700).unwrap();
        std::fs::write(self.files.path().join("cell/cell.json"), manifest).unwrap();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, &url, "env", "HOME=/nonexistent", variable]).args(program);
        command.current_dir(&self.files).env_clear().env("PATH", "/usr/bin:/bin").env("URL", &url);
        let ran = run(command.env("GRIDMILL_ROOT", self.files.path().join("cell")));
        ran.out + &ran.err
    }

    /// With no cause, it must connect.
    #[track_caller]
    fn expect_alone(&self, case: &str, cause: &str) {
        let said = self.attempt(&[BINARY, "store", "show"], case);
        assert!(said.contains(if cause.is_empty() { "it holds no cell" } else { cause }), "{case}: {said}");
    }

    #[track_caller]
    fn expect(&self, case: &str, cause: &str) {
        self.expect_alone(case, cause);
        let psql = self.server.command("psql");
        let script = r#"exec "$0" --no-psqlrc "$URL" --command '\echo is connected'"#;
        let said = self.attempt(&["sh", "-c", script, psql.get_program().to_str().unwrap()], case);
        assert_eq!(said.contains("is connected"), cause.is_empty(), "psql, {case}: {said}");
    }
}

const ONLY_TLS: &str = "hostssl all all 127.0.0.1/32 trust";

#[test]
#[ignore = "needs PostgreSQL"]
fn the_server_is_checked_as_libpq_checks_it() {
    let site = Site::new();
    site.serve("self", ONLY_TLS);
    site.expect("localhost?sslmode=verify-full&sslrootcert=self.crt", "");
    site.expect("127.0.0.1?sslmode=verify-ca&sslrootcert=self.crt", "");
    site.expect("127.0.0.1?sslmode=verify-full&sslrootcert=self.crt", "and not for \"127.0.0.1\"");
    site.expect("localhost?sslmode=verify-ca&sslrootcert=root.crt", "see sslrootcert");
    site.expect("localhost?sslmode=verify-ca", "no such root certificate");
    site.expect("PGSSLMODE=verify-full localhost?", "no such root certificate");

    site.serve("direct", ONLY_TLS);
    for version in ["TLSv1.2", "TLSv1.3"] {
        site.expect(
            &format!("localhost?sslmode=verify-full&sslrootcert=root.crt&ssl_max_protocol_version={version}"),
            "",
        );
    }
    site.expect("localhost?sslmode=require", "");
    site.expect("localhost?ssl=true&sslrootcert=missing.crt", "");
    site.expect("localhost?sslmode=require&sslrootcert=self.crt", "see sslrootcert");
    site.expect("HOME=trusting localhost?sslmode=verify-full", "");
    site.expect("HOME=wrong localhost?sslmode=require", "see sslrootcert");
    site.expect("localhost?sslmode=verify-ca&sslrootcert=root.crt&sslcrl=empty.crl", "");
    site.expect("localhost?sslmode=verify-ca&sslrootcert=root.crt&sslcrl=revoking.crl", "has been revoked");
    // libpq has these from version 16.
    site.expect_alone("SSL_CERT_FILE=root.crt localhost?sslrootcert=system", "");
    site.expect_alone("SSL_CERT_FILE=root.crt 127.0.0.1?sslrootcert=system", "and not for");
    site.expect_alone("localhost?sslrootcert=system", "see sslrootcert");
    site.expect_alone("localhost?sslrootcert=system&sslmode=verify-ca", "needs sslmode=verify-full");

    let verified = "localhost?sslmode=verify-full&sslrootcert=root.crt";
    site.serve("chained", ONLY_TLS);
    site.expect(verified, "");
    site.expect("localhost?sslmode=verify-ca&sslrootcert=middle.crt", "see sslrootcert");
    site.serve("expired", ONLY_TLS);
    site.expect(verified, "is valid only");
    site.serve("forged", ONLY_TLS);
    site.expect(verified, "may not sign");
    site.serve("p521", ONLY_TLS);
    site.expect_alone("localhost?sslmode=require", "not P-521");
    site.serve("named", ONLY_TLS);
    site.expect(verified, "and not for \"localhost\"");
    site.expect("127.0.0.1?sslmode=verify-full&sslrootcert=root.crt", "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn modes_fall_back_and_the_client_proves_itself_as_in_libpq() {
    let site = Site::new();
    site.serve("direct", ONLY_TLS);
    site.expect("localhost?", "");
    site.expect("localhost?sslmode=allow", "");
    site.expect("PGCHANNELBINDING=require localhost?", "did not use channel binding");
    site.expect("PGCHANNELBINDING=require localhost?channel_binding=prefer", "");
    site.expect_alone("PGREQUIREAUTH=scram-sha-256 localhost?", "require_auth");
    site.expect("localhost?sslmode=disable", "no encryption");
    site.expect("localhost?sslmode=prefer&sslrootcert=self.crt", "see sslrootcert");

    site.serve("direct", "hostnossl all all 127.0.0.1/32 trust");
    site.expect("localhost?sslmode=prefer", "");
    site.expect("localhost?sslmode=require", "SSL encryption");

    site.serve("direct", "hostssl all all 127.0.0.1/32 cert");
    site.expect("localhost?sslmode=require&sslcert=client.crt&sslkey=client.key", "");
    site.expect("HOME=known localhost?sslmode=require", "");
    site.expect("localhost?sslmode=require", "valid client certificate");
    site.expect("localhost?sslmode=require&sslcert=client.crt&sslkey=open.key", "others have access");
    site.expect("localhost?sslmode=require&sslcert=client.crt&sslkey=self.key", "is not the key of");
}
