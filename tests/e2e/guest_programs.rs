//! The programs that `portable` and `guest` tests profile. A guest has no compiler, so they are built before it boots.

use crate::harness::Program;

#[test]
fn build() {
    for source in ["split.c"] {
        let path = Program::new(source).build();
        assert!(path.is_file());
        // `cargo xtask vm` reads this line.
        println!("built: {}", path.display());
    }
}
