//! Errors in `xgsi.toml`, shown with the line and the fix.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A fault at a place in the file.
pub(super) struct Problem {
    pub span: Range<usize>,
    pub problem: String,
    pub fix: String,
}

/// Why a file was refused. It displays as a report that quotes the line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{report}")]
pub struct DefinitionError {
    report: String,
}

impl DefinitionError {
    /// A fault in the file as a whole.
    pub fn of_file(path: &str, problem: &str, fix: &str) -> Self {
        Self { report: format!("{}: {problem}\nhelp: {fix}", crate::printable(path)) }
    }

    pub(super) fn at(Problem { span, problem, fix }: Problem, path: &str, text: &str) -> Self {
        let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
        let snippet = Snippet::source(text).path(path).annotation(AnnotationKind::Primary.span(span));
        let title = Level::ERROR.no_name().primary_title(problem);
        let report = Renderer::plain().render(&[title.element(snippet).element(Level::HELP.message(fix))]);
        Self { report: report.lines().map(crate::printable).collect::<Vec<_>>().join("\n") }
    }
}
