//! The attribute that `gyre-runner` exports as `gyre_runner::test`.

use proc_macro::{TokenStream, TokenTree};

/// Marks a function as a test. It takes no arguments, and returns `()` or a `Result`.
///
/// `#[gyre_runner::test(category = "slow", skip = "why")]`: both settings are optional.
#[proc_macro_attribute]
pub fn test(settings: TokenStream, mut function: TokenStream) -> TokenStream {
    let is_keyword = |token: &TokenTree| matches!(token, TokenTree::Ident(word) if word.to_string() == "fn");
    let code = match function.clone().into_iter().skip_while(|token| !is_keyword(token)).nth(1) {
        Some(name) => format!("::gyre_runner::register!({name}; {settings});"),
        None => r#"compile_error!("only a function can be a test");"#.to_owned(),
    };
    function.extend(code.parse::<TokenStream>());
    function
}
