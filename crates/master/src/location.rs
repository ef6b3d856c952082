//! Where the store lies. SQLite's log needs memory that is shared through the file, which no network file system gives.

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use wire::Cell;
use wire::manifest::{Manifest, make_directory};

/// By the `f_type` of statfs(2).
const NETWORK_FILE_SYSTEMS: [(u32, &str); 6] = [
    (0x6969, "NFS"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB"),
    (0x00c3_6400, "Ceph"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
];

pub fn of_store(cell: &Cell, manifest: &Manifest) -> anyhow::Result<PathBuf> {
    let path = manifest.store.clone().unwrap_or_else(|| cell.private().join("store.sqlite"));
    if let Some(found) = path.ancestors().find_map(|place| nix::sys::statfs::statfs(place).ok()) {
        require_local(&path, found.filesystem_type().0 as u32)?;
    }
    Ok(path)
}

fn require_local(path: &Path, file_system: u32) -> anyhow::Result<()> {
    if let Some((_, name)) = NETWORK_FILE_SYSTEMS.iter().find(|(known, _)| *known == file_system) {
        bail!(
            "{} is on {name}, where SQLite cannot keep it safe; put the store on a local disk with \"gridmill init --store sqlite:/var/lib/gridmill/store.sqlite\"",
            path.display()
        );
    }
    Ok(())
}

/// Makes the empty file, for its owner alone. SQLite gives its log the same mode.
pub fn claim(path: &Path) -> anyhow::Result<()> {
    path.parent().map_or(Ok(()), |directory| make_directory(directory, 0o700))?;
    let made = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    made.map(drop).with_context(|| format!("cannot make {}", path.display()))
}

#[cfg(test)]
mod tests {
    use nix::sys::statfs::{EXT4_SUPER_MAGIC, NFS_SUPER_MAGIC};

    #[test]
    fn a_store_on_nfs_is_refused_with_the_way_out() {
        let judge = |kind: nix::sys::statfs::FsType| super::require_local("/cell/store".as_ref(), kind.0 as u32);
        let refusal = judge(NFS_SUPER_MAGIC).unwrap_err().to_string();
        assert!(refusal.starts_with("/cell/store is on NFS") && refusal.contains("--store sqlite:"));
        assert!(judge(EXT4_SUPER_MAGIC).is_ok());
    }
}
