//! The commands as a user runs them, against the AWS emulator. No machine boots here.
#![cfg(test)]

mod access;
mod assets;
mod brought;
mod calls;
mod changing;
mod checking;
mod cost;
mod damage;
mod deleting;
mod docs;
mod habits;
mod history;
mod identity;
mod install_config;
mod keys;
mod locking;
mod manifests;
mod omissions;
mod pausing;
mod permissions;
mod pins;
mod project;
#[path = "../shared/recipe.rs"]
mod recipe;
mod recipes;
mod rolling;
mod slips;
mod status;
mod usage;
