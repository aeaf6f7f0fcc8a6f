//! The join service alone, which `cargo xtask bench join` measures. It is never installed.

fn main() -> anyhow::Result<()> {
    kelson_node::join_service()
}
