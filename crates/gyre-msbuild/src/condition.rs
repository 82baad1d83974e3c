//! The `Condition` attribute.

use std::cmp::Ordering;
use std::path::Path;

use crate::error::{Error, Result, bail, quoted};
use crate::expand::Expander;
use crate::expand::syntax::{closing_parenthesis, list_refs, metadata_refs};
use crate::functions::version::Version;
use crate::names::same;
use crate::paths;

const MAX_NESTING: usize = 64;

impl Expander<'_> {
    pub fn holds(&self, condition: &str) -> Result<bool> {
        self.holds_in(condition, self.directory())
    }

    /// `base` is what paths in `Exists` are relative to.
    pub fn holds_in(&self, condition: &str, base: &Path) -> Result<bool> {
        if condition.is_empty() {
            return Ok(true);
        }
        let holds = || {
            if self.metadata.is_none() && metadata_refs(condition).next().is_some() {
                bail!("metadata cannot be used here, only inside a target or on other metadata");
            }
            if !self.has_items && list_refs(condition).next().is_some() {
                bail!("item lists cannot be used here, since properties and imports come before any item");
            }
            let mut parser = Parser { rest: condition, depth: 0 };
            let node = parser.any()?;
            if !parser.rest.trim().is_empty() {
                bail!("unexpected {}", quoted(parser.rest));
            }
            Evaluator { expander: self, base }.truth(&node)
        };
        holds().map_err(|error| {
            let message = format!("in the condition {}: {}", quoted(condition), error.message);
            Error { message, ..error }.at(self.location)
        })
    }
}

enum Node<'t> {
    Any(Vec<Node<'t>>),
    All(Vec<Node<'t>>),
    Not(Box<Node<'t>>),
    Compare(Box<[Node<'t>; 2]>, &'static str),
    Call(&'t str, &'t str),
    Text(&'t str),
}

struct Parser<'t> {
    rest: &'t str,
    depth: usize,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'t> Parser<'t> {
    fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_start();
        let found = rest.split_at_checked(token.len()).filter(|(head, tail)| {
            same(head, token) && !(token.starts_with(is_word) && tail.starts_with(is_word))
        });
        found.inspect(|(_, tail)| self.rest = tail).is_some()
    }

    fn series(
        &mut self,
        word: &str,
        part: fn(&mut Self) -> Result<Node<'t>>,
        join: fn(Vec<Node<'t>>) -> Node<'t>,
    ) -> Result<Node<'t>> {
        let mut parts = vec![part(self)?];
        while self.eat(word) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn any(&mut self) -> Result<Node<'t>> {
        self.series("or", |parser| parser.series("and", Self::comparison, Node::All), Node::Any)
    }

    fn comparison(&mut self) -> Result<Node<'t>> {
        let left = self.factor()?;
        match ["==", "!=", "<=", ">=", "<", ">"].into_iter().find(|operator| self.eat(operator)) {
            Some(operator) => Ok(Node::Compare(Box::new([left, self.factor()?]), operator)),
            None => Ok(left),
        }
    }

    fn factor(&mut self) -> Result<Node<'t>> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            bail!("it is nested more than {MAX_NESTING} deep");
        }
        let node = if self.eat("!") {
            Node::Not(Box::new(self.factor()?))
        } else if self.eat("(") {
            let inner = self.any()?;
            self.close(inner)?
        } else {
            let is_bare = self.rest.trim_start().starts_with(char::is_alphabetic);
            match self.operand()? {
                name if is_bare && self.eat("(") => {
                    let argument = self.operand()?;
                    self.close(Node::Call(name, argument))?
                }
                text => Node::Text(text),
            }
        };
        self.depth -= 1;
        Ok(node)
    }

    fn close(&mut self, node: Node<'t>) -> Result<Node<'t>> {
        if self.eat(")") { Ok(node) } else { bail!("expected `)` before {}", quoted(self.rest)) }
    }

    fn operand(&mut self) -> Result<&'t str> {
        let text = self.rest.trim_start();
        if let Some(inside) = text.strip_prefix('\'') {
            let mut end = 0;
            while !inside.as_bytes()[end..].starts_with(b"'") {
                if end >= inside.len() {
                    bail!("a `'` is never closed");
                }
                end += inside.get(end..).and_then(expression_length).unwrap_or(1);
            }
            self.rest = &inside[end + 1..];
            return Ok(&inside[..end]);
        }
        let is_number = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
        let word = || text.find(|c| !(is_word(c) || (is_number && "+-.".contains(c)))).unwrap_or(text.len());
        let (operand, rest) = text.split_at(expression_length(text).unwrap_or_else(word));
        if operand.is_empty() {
            bail!(
                "expected a value {}",
                if text.is_empty() { "at the end".into() } else { format!("at {}", quoted(text)) }
            );
        }
        self.rest = rest;
        Ok(operand)
    }
}

/// The length of the `$(...)`, `@(...)` or `%(...)` that `text` starts with.
fn expression_length(text: &str) -> Option<usize> {
    Some(closing_parenthesis(text.strip_prefix(['$', '@', '%'])?.strip_prefix('(')?)? + 3)
}

struct Evaluator<'a> {
    expander: &'a Expander<'a>,
    base: &'a Path,
}

impl Evaluator<'_> {
    fn truth(&self, node: &Node) -> Result<bool> {
        match node {
            Node::Any(parts) | Node::All(parts) => {
                let decisive = matches!(node, Node::Any(_));
                for part in parts {
                    if self.truth(part)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Node::Not(inner) => Ok(!self.truth(inner)?),
            Node::Compare(sides, operator) => {
                compare(&self.text(&sides[0])?, operator, &self.text(&sides[1])?)
            }
            Node::Call(name, argument) if same(name, "Exists") => {
                let items = self.expander.items(argument)?;
                let exists =
                    |item: &crate::Item| Path::new(&paths::full_text(self.base, &item.identity())).exists();
                Ok(!items.is_empty() && items.iter().all(exists))
            }
            Node::Call(name, argument) if same(name, "HasTrailingSlash") => {
                Ok(self.expander.plain(argument)?.trim().ends_with(paths::SLASHES))
            }
            Node::Call(name, _) => bail!("there is no function `{name}`, only Exists and HasTrailingSlash"),
            Node::Text(text) => {
                let value = self.expander.plain(text)?;
                boolean(&value).ok_or_else(|| {
                    let value = if value.is_empty() { "empty".to_owned() } else { quoted(&value) };
                    Error::new(format!("{} is {value}, which is neither true nor false", quoted(text)))
                })
            }
        }
    }

    fn text(&self, node: &Node) -> Result<String> {
        match node {
            Node::Text(text) if text.contains('(') => self.expander.plain(text),
            Node::Text(text) => Ok(crate::unescape(text).into_owned()),
            other => Ok(self.truth(other)?.to_string()),
        }
    }
}

/// Reads `true`, `on`, `yes` and their opposites, in any letter case.
pub fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 6]| words.iter().any(|word| same(word, text));
    if among(["true", "on", "yes", "!false", "!off", "!no"]) {
        return Some(true);
    }
    among(["false", "off", "no", "!true", "!on", "!yes"]).then_some(false)
}

fn number(text: &str) -> Option<f64> {
    if let Some(digits) = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        return u32::from_str_radix(digits, 16).ok().map(|bits| f64::from(bits.cast_signed()));
    }
    text.bytes().all(|b| b.is_ascii_digit() || b"+-.".contains(&b)).then(|| text.parse().ok())?
}

fn compare(left: &str, operator: &str, right: &str) -> Result<bool> {
    if matches!(operator, "==" | "!=") {
        let equal = match (number(left).zip(number(right)), boolean(left).zip(boolean(right))) {
            (Some((a, b)), _) => a == b,
            (_, Some((a, b))) => a == b,
            _ => same(left, right) || (!left.is_ascii() && left.to_uppercase() == right.to_uppercase()),
        };
        return Ok(equal == (operator == "=="));
    }
    // Against a number, a version counts as a little more than its major part.
    let against =
        |number: f64, version: Version| number.total_cmp(&version.major().into()).then(Ordering::Less);
    let order = match (number(left), Version::parse(left), number(right), Version::parse(right)) {
        (Some(a), _, Some(b), _) => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
        (_, Some(a), _, Some(b)) => a.cmp(&b),
        (Some(a), _, _, Some(b)) => against(a, b),
        (_, Some(a), Some(b), _) => against(b, a).reverse(),
        _ => bail!("`{operator}` needs numbers or versions, and got {} and {}", quoted(left), quoted(right)),
    };
    Ok(match operator {
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        _ => order.is_ge(),
    })
}
