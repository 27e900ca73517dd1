//! The `neo-harness` command.

fn main() {
    neo_harness::cli_main()
}
