//! Maven and Gradle. Neither has a lock file, so nothing says which of the user's cached packages
//! are this project's.

use std::path::Path;

use super::Reader;
use crate::ecosystems::Cache;
use crate::files::Folder;
use crate::packages::is_plain;
use crate::{Files, Project};

/// Each tool's program, and the script with which a project pins its version.
const WRAPPERS: &[(&str, &str)] = &[("mvn", "mvnw"), ("gradle", "gradlew")];

#[derive(Debug)]
pub struct Java;

impl Reader for Java {
    fn describe(&self, project: &mut Project, folder: &Folder<'_>) {
        for (program, wrapper) in WRAPPERS.iter().filter(|(_, script)| folder.has(script)) {
            for command in [&mut project.install, &mut project.check] {
                if let Some(arguments) = command.strip_prefix(program) {
                    *command = format!("./{wrapper}{arguments}");
                }
            }
        }
    }

    /// Only the Gradle that the wrapper would download.
    fn packages(&self, project: &Project, _: &Cache, files: &Files, _: &Path) -> Vec<String> {
        let settings = "gradle/wrapper/gradle-wrapper.properties";
        let lines = files.folder(&project.folder).text(settings).lines();
        lines
            .filter(|line| line.starts_with("distributionUrl"))
            .filter_map(|line| line.trim().rsplit('/').next()?.strip_suffix(".zip"))
            .filter(|name| is_plain(name))
            .map(|name| format!("wrapper/dists/{name}"))
            .collect()
    }
}
