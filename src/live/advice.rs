//! Warnings about what the selection took, or failed to leave out.

use super::Live;
use super::survey::Content;
use crate::base::text;
use crate::select::git::captured_git_warnings;

impl Live {
    pub(super) fn selection_warnings(&self) -> Vec<String> {
        let plan = &self.survey.plan;
        let mut warnings = self.filter.warnings(&plan.top, &plan.roots);
        if self.filter.selection.include_git {
            let records = self.taken().map(|(_, record)| record);
            let directories =
                records.filter(|record| matches!(record.content, Content::Directory(_)));
            let paths = directories.map(|record| &record.path);
            let found = captured_git_warnings(&self.path, paths, &plan.control);
            warnings.extend(found.into_iter().take(text::SCREENFUL));
        }
        warnings
    }
}
