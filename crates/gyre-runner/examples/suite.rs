//! A suite that runs as a WebAssembly module, or natively as an Apple app would. Two tests fail on purpose.

mod sound {
    #[gyre_runner::test]
    fn adds() {
        assert_eq!([1, 2].iter().sum::<i32>(), 3);
    }

    #[gyre_runner::test(skip = "needs a camera")]
    fn takes_a_picture() {
        panic!("there is no camera");
    }
}

mod broken {
    #[gyre_runner::test(category = "known")]
    fn panics() {
        assert_eq!("<a>".len(), 4, "a tag's length");
    }

    #[gyre_runner::test]
    fn returns_an_error() -> Result<(), std::num::ParseIntError> {
        "x".parse::<i32>().map(drop)
    }
}

#[cfg(target_family = "wasm")]
gyre_runner::wasm_main!(gyre_runner::Registered::new());

fn main() -> std::io::Result<()> {
    gyre_runner::apple::run(&mut gyre_runner::Registered::new()).map(drop)
}
