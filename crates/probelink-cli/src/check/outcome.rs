//! What `check` has found in one file, or in one slice of it. The field names are the JSON's.

use std::path::Path;

use serde::Serialize;

use crate::output::count;

/// The kinds of finding that [`probelink_query::FindingKind`] lacks.
pub mod kinds {
    pub const UNREADABLE: &str = "unreadable";
    pub const DEBUG_FILE: &str = "debug-file";
    pub const MISSING_PROVIDER: &str = "missing-provider";
    pub const MISSING_PROBE: &str = "missing-probe";
    pub const DIFFERENT_ARGUMENTS: &str = "different-arguments";
    pub const NO_PSEUDO_PROBES: &str = "no-pseudo-probes";
}

#[derive(Serialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub severity: Severity,
    pub message: String,
    /// What is required and lacking, as `provider:probe`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<String>,
}

impl Finding {
    pub fn error(kind: &'static str, message: String) -> Self {
        Self { kind, severity: Severity::Error, message, probe: None }
    }

    pub fn about(self, provider: &str, probe: &str) -> Self {
        Self { probe: Some(format!("{provider}:{probe}")), ..self }
    }
}

impl From<probelink_query::Finding> for Finding {
    fn from(finding: probelink_query::Finding) -> Self {
        let severity = if finding.is_problem { Severity::Error } else { Severity::Warning };
        Self { kind: finding.kind.name(), severity, message: finding.message, probe: None }
    }
}

#[derive(Serialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum FileType {
    Image,
    Object,
    Archive,
    DebugFile,
    Folder,
}

#[derive(Serialize, Default)]
pub struct Counts {
    pub probes: usize,
    pub sites: usize,
    pub dof_sections: usize,
    pub pseudo_probes: usize,
    pub unjudged_records: usize,
    pub bitcode_objects: usize,
}

#[derive(Serialize)]
pub struct Outcome {
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// None if it cannot be read.
    #[serde(rename = "type")]
    pub file_type: Option<FileType>,
    ok: bool,
    #[serde(flatten)]
    pub counts: Counts,
    findings: Vec<Finding>,
}

impl Outcome {
    pub fn new(path: &Path, arch: Option<String>) -> Self {
        let file = path.display().to_string();
        Self { file, arch, file_type: None, ok: true, counts: Counts::default(), findings: Vec::new() }
    }

    pub fn add(&mut self, finding: Finding) {
        self.ok &= finding.severity != Severity::Error;
        self.findings.push(finding);
    }

    /// Counts a file of this folder. Its findings stay its own.
    pub fn include(&mut self, file: &Self) {
        self.ok &= file.ok;
        self.counts.sites += file.counts.sites;
        self.counts.dof_sections += file.counts.dof_sections;
        self.counts.pseudo_probes += file.counts.pseudo_probes;
        self.counts.unjudged_records += file.counts.unjudged_records;
        self.counts.bitcode_objects += file.counts.bitcode_objects;
    }

    pub fn is_ok(&self) -> bool {
        self.ok
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    pub fn name(&self) -> String {
        self.arch.as_ref().map_or(self.file.clone(), |arch| format!("{} ({arch})", self.file))
    }

    /// For one that is ok.
    pub fn summary(&self) -> String {
        let counts = &self.counts;
        let mut parts = Vec::new();
        for (number, noun, remark) in [
            (counts.probes, "probe", ""),
            (counts.sites, "site", ""),
            (counts.dof_sections, "DOF section", ""),
            (counts.pseudo_probes, "pseudo probe", ""),
            (counts.unjudged_records, "record", " without a symbol to judge it by"),
            (counts.bitcode_objects, "bitcode object", " with no code to judge yet"),
        ] {
            if number > 0 {
                parts.push(count(number, noun) + remark);
            }
        }
        match self.file_type {
            Some(FileType::DebugFile) => "a file of debug information, with no code to judge; check its image".into(),
            Some(FileType::Image) if parts.is_empty() => {
                "ok, but it has no DOF section or other probes, so nothing in it can be traced".into()
            }
            _ if parts.is_empty() => "ok, but it has no probes".into(),
            _ => format!("ok: {}", parts.join(", ")),
        }
    }
}
