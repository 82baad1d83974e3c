//! The class, method and assembly behind each test id. A file may have millions, so each is kept small.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use crate::names;
use crate::read::Shared;
use crate::xml::{Step, Xml};

/// A hash of an id. A collision could give a test the wrong class, and is as good as impossible in 64 bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TestId(u64);

impl TestId {
    pub fn of(xml: &Xml, attribute: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(&xml.raw_attribute(attribute).unwrap_or_default().to_ascii_lowercase());
        Self(hasher.finish())
    }
}

/// What the tests of one class have in common.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub class: Option<Arc<str>>,
    pub assembly: Option<Arc<str>>,
    pub is_xunit: bool,
}

#[derive(Default)]
pub(super) struct Definitions {
    /// Ranges are within `methods`.
    tests: Vec<(TestId, Rc<Owner>, Range<usize>)>,
    methods: String,
    owners: HashSet<Rc<Owner>>,
    unknown: Owner,
    class: Shared,
    assembly: Shared,
    storage: Shared,
}

impl Definitions {
    /// Reads a `TestDefinitions` element.
    pub fn read(&mut self, xml: &mut Xml) -> Step {
        while xml.child()? {
            self.read_one(xml)?;
        }
        Ok(())
    }

    fn read_one(&mut self, xml: &mut Xml) -> Step {
        let (id, start) = (TestId::of(xml, "id"), self.methods.len());
        let mut owner = Owner {
            assembly: self.storage.get(names::assembly(&xml.attribute("storage"))),
            ..Owner::default()
        };
        while xml.child()? {
            if xml.name() == b"TestMethod" {
                owner = Owner {
                    class: self.class.get(without_assembly(&xml.attribute("className"))),
                    // `storage` is in lower case, so `codeBase` is better where there is one.
                    assembly: self
                        .assembly
                        .get(names::assembly(&xml.attribute("codeBase")))
                        .or(owner.assembly),
                    is_xunit: xml.attribute("adapterTypeName").contains("xunit"),
                };
                self.methods.push_str(&xml.attribute("name"));
            }
            xml.skip()?;
        }
        let owner = self.owners.get(&owner).cloned().unwrap_or_else(|| {
            let owner = Rc::new(owner);
            self.owners.insert(owner.clone());
            owner
        });
        self.tests.push((id, owner, start..self.methods.len()));
        Ok(())
    }

    /// Gives the owner and method of an id, both empty if the file does not define it.
    pub fn lookup<'a>(&'a mut self) -> impl Fn(TestId) -> (&'a Owner, &'a str) {
        self.tests.sort_unstable_by_key(|(id, ..)| *id);
        let Self { tests, methods, unknown, .. } = &*self;
        move |wanted| match tests.binary_search_by_key(&wanted, |(id, ..)| *id).map(|at| &tests[at]) {
            Ok((_, owner, method)) => (&**owner, &methods[method.clone()]),
            Err(_) => (unknown, ""),
        }
    }
}

/// Old files write `Type, Assembly, Version=…`. A comma among a fixture's arguments is part of the type.
fn without_assembly(class: &str) -> &str {
    let after_arguments = class.rfind([')', ']', '>']).unwrap_or(0);
    class[after_arguments..].find(',').map_or(class, |comma| &class[..after_arguments + comma])
}
