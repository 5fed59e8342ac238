//! Which container or machine a process is in. Several can share one home folder.

use std::{fs, os::unix::fs::MetadataExt, sync::LazyLock};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub host_name: String,
    boot: String,
    network_namespace: u64,
    mount_namespace: u64,
}

impl Site {
    /// `None` on a system without namespaces.
    pub fn current() -> Option<&'static Self> {
        static CURRENT: LazyLock<Option<Site>> = LazyLock::new(|| {
            let text = |path| Some(fs::read_to_string(path).ok()?.trim().to_owned());
            let inode = |path| Some(fs::metadata(path).ok()?.ino());
            Some(Site {
                host_name: text("/proc/sys/kernel/hostname")?,
                boot: text("/proc/sys/kernel/random/boot_id")?,
                network_namespace: inode("/proc/self/ns/net")?,
                mount_namespace: inode("/proc/self/ns/mnt")?,
            })
        });
        CURRENT.as_ref()
    }

    /// Whether `localhost` means something else there than here. The site must exist still.
    pub fn has_other_network(&self) -> bool {
        Self::current().is_some_and(|here| {
            here.boot != self.boot || here.network_namespace != self.network_namespace
        })
    }

    /// Whether a path may lead to other files there than here. A reboot alone is no reason.
    pub fn has_other_files(&self) -> bool {
        Self::current().is_some_and(|here| {
            here.host_name != self.host_name
                || (here.boot == self.boot && here.mount_namespace != self.mount_namespace)
        })
    }

    /// Its host name, unless that is also the one here.
    pub fn other_name(&self) -> Option<String> {
        Self::current().filter(|here| here.host_name != self.host_name)?;
        Some(self.host_name.clone())
    }
}
