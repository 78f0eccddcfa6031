//! Typed access to a TOML document that remembers where everything stood.

use std::ops::{Range, RangeInclusive};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{SyntaxError, diagnostic::Problem, path::is_combining_accent};

/// One value, with the key that it stands under.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub key: &'a str,
    pub value: &'a Spanned<DeValue<'a>>,
    pub file: &'a str,
}

impl<'a> Node<'a> {
    pub fn refuse(&self, problem: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { span: self.value.span(), problem: problem.into(), fix: fix.into() }
    }

    pub fn wrong_type(&self, wanted: &str) -> Problem {
        let found = self.value.get_ref().type_str();
        self.refuse(format!("`{}` cannot be of type {found}", self.key), format!("give it {wanted}"))
    }

    pub fn text(&self) -> Result<&'a str, Problem> {
        // It looks like the one accented letter that the data most likely has, and would never match it.
        if self.file[self.value.span()].contains(is_combining_accent) {
            let fix =
                "retype it; if the data really has the two apart, write the accent as an escape, like \"e\\u0301\"";
            return Err(self.refuse("this has an accent that is saved apart from its letter (NFD)", fix));
        }
        self.value.get_ref().as_str().ok_or_else(|| self.wrong_type("text in double quotes"))
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        self.value.get_ref().as_bool().ok_or_else(|| self.wrong_type("true or false, without quotes"))
    }

    pub fn integer(&self, range: RangeInclusive<i64>) -> Result<i64, Problem> {
        let wanted = format!("a whole number from {} to {}, without quotes", range.start(), range.end());
        let integer = self.value.get_ref().as_integer().ok_or_else(|| self.wrong_type(&wanted))?;
        let value = i64::from_str_radix(integer.as_str(), integer.radix()).ok().filter(|value| range.contains(value));
        value.ok_or_else(|| self.refuse(format!("`{}` is out of range", self.key), format!("give it {wanted}")))
    }

    /// The members of an array, or the value itself if it is not one.
    pub fn one_or_many(&self) -> Vec<Self> {
        match self.value.get_ref().as_array() {
            Some(array) => array.iter().map(|value| Self { value, ..*self }).collect(),
            None => vec![*self],
        }
    }

    fn table(&self) -> Result<&'a DeTable<'a>, Problem> {
        self.value.get_ref().as_table().ok_or_else(|| self.wrong_type("a [section] or an inline table"))
    }

    pub fn children(&self) -> Result<Vec<Self>, Problem> {
        Ok(self.table()?.iter().map(|(key, value)| Self { key: key.get_ref(), value, file: self.file }).collect())
    }

    /// The values of exactly these keys; any other is an error.
    pub fn fields<const N: usize>(&self, known: [&str; N]) -> Result<[Option<Self>; N], Problem> {
        if let Some(key) = self.table()?.keys().find(|key| !known.contains(&key.get_ref().as_ref())) {
            let fix = match crate::closest(key.get_ref(), known) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the keys here are {}", known.join(", ")),
            };
            return Err(Problem { span: key.span(), problem: format!("unknown key `{}`", key.get_ref()), fix });
        }
        let children = self.children()?;
        Ok(known.map(|name| children.iter().find(|child| child.key == name).copied()))
    }

    /// Parses this text, and points into it if that fails.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, SyntaxError>) -> Result<T, Problem> {
        let text = self.text()?;
        parse(text)
            .map_err(|error| Problem { span: self.locate(text, error.offset), ..self.refuse(error.problem, error.fix) })
    }

    /// Escapes shift offsets, so text that has any is marked whole.
    fn locate(&self, text: &str, offset: usize) -> Range<usize> {
        let span = self.value.span();
        match self.file[span.clone()].find(text) {
            Some(start) if offset > 0 => span.start + start + offset..span.start + start + offset + 1,
            _ => span,
        }
    }
}
