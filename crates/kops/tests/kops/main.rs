//! Small clusters in kOps' forms, each broken in every way that the check is to name.
#![cfg(test)]

mod adoption;
mod boot;
mod case;
mod reading;
mod store;
mod written;
