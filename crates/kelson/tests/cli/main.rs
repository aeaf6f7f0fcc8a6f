//! The commands as a user runs them, against the AWS emulator. No machine boots here.
#![cfg(test)]

mod assets;
mod brought;
mod calls;
mod changing;
mod checking;
mod damage;
mod deleting;
mod docs;
mod habits;
mod identity;
mod install_config;
mod keys;
mod locking;
mod manifests;
mod omissions;
mod permissions;
mod pins;
mod project;
mod rolling;
mod slips;
mod status;
mod usage;
