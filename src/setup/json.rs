//! A JSON file, with or without comments, as a tree that keeps its layout.

use jsonc_parser::{
    CollectOptions, ParseOptions,
    cst::{CstArray, CstNode, CstObject, CstObjectProp, CstRootNode},
    parse_to_ast,
};

use super::{Client, file::File};
use crate::error::Result;

/// The syntax that the most lenient client reads. Allowing more would accept unusable files.
const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub struct Json<'a> {
    file: &'a File,
    root: CstRootNode,
}

impl<'a> Json<'a> {
    pub fn parse(file: &'a File) -> Result<Self> {
        let root = CstRootNode::parse(&file.text, &JSONC).map_err(|error| {
            file.malformed("JSON", error.range().start, &error.kind().to_string())
        })?;
        if root.value().is_some_and(|value| value.as_object().is_none()) {
            return Err(file.refuse("is not a JSON object; correct it by hand"));
        }
        Ok(Self { file, root })
    }

    pub fn text(&self) -> String {
        self.root.to_string()
    }

    /// The object that the keys of `path` lead to, if it is there.
    pub fn find(&self, path: &[&str]) -> Result<Option<CstObject>> {
        path.iter().try_fold(self.root.object_value(), |parent, key| match parent {
            Some(parent) => self.object(&parent, key),
            None => Ok(None),
        })
    }

    /// The object that the keys of `path` lead to, made if it is not there.
    pub fn find_or_create(&self, path: &[&str]) -> Result<CstObject> {
        self.find(path)?;
        let top = self.root.object_value_or_set();
        Ok(path.iter().fold(top, |parent, key| parent.object_value_or_set(key)))
    }

    pub fn object(&self, parent: &CstObject, key: &str) -> Result<Option<CstObject>> {
        self.typed(parent, key, "an object", CstNode::as_object)
    }

    pub fn list(&self, parent: &CstObject, key: &str) -> Result<Option<CstArray>> {
        self.typed(parent, key, "a list", CstNode::as_array)
    }

    /// Refuses a repeated key, since an edit to the wrong one would have no effect.
    pub fn member(&self, parent: &CstObject, key: &str) -> Result<Option<CstObjectProp>> {
        let mut members = parent.properties();
        members.retain(|member| member.decoded_name().as_deref() == Some(key));
        match members.len() {
            0 | 1 => Ok(members.pop()),
            _ => Err(self.file.refuse(&format!("{key:?} is given twice; merge the two"))),
        }
    }

    /// The value of `key`, where `null` counts as none.
    fn typed<T>(
        &self,
        parent: &CstObject,
        key: &str,
        wanted: &str,
        cast: fn(&CstNode) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.member(parent, key)?.and_then(|member| member.value());
        let mistyped = || self.file.refuse(&format!("{key:?} is not {wanted}; correct it by hand"));
        let value = value.filter(|value| value.as_null_keyword().is_none());
        value.map(|value| cast(&value).ok_or_else(mistyped)).transpose()
    }
}

/// Refuses a file that `client` ignores as a whole, since an entry in it would have no effect.
pub fn check_readable(file: &File, client: Client) -> Result<()> {
    Json::parse(file)?;
    let allow_comments = match client {
        Client::Claude | Client::Codex => false,
        Client::Gemini => true,
        Client::Cursor | Client::Vscode | Client::Opencode => return Ok(()),
    };
    let syntax = ParseOptions { allow_comments, allow_trailing_commas: false, ..JSONC };
    // The parser of a `CstRootNode` accepts comments whatever its options say.
    parse_to_ast(&file.text, &CollectOptions::default(), &syntax).map(drop).map_err(|error| {
        file.malformed(
            &format!("JSON for {client}"),
            error.range().start,
            &error.kind().to_string(),
        )
    })
}

pub fn string(node: &CstNode) -> Option<String> {
    node.as_string_lit()?.decoded_value().ok()
}

/// Sets the string `node` to `text`. If it has that value already, its spelling is kept.
pub fn set_string(node: &CstNode, text: &str) {
    if let Some(literal) = node.as_string_lit().filter(|_| string(node).as_deref() != Some(text)) {
        literal.replace_with(text.into());
    }
}
