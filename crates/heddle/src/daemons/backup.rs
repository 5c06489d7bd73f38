//! `backup` and `restore`.

use std::path::PathBuf;

use anyhow::Result;
use heddle_config::{Daemons, Ports};
use heddle_manager::StatePlace;

use super::{MANAGER_FOLDER, State, process};
use crate::site::Site;

#[derive(clap::Args)]
pub struct Options {
    /// The backup's folder
    #[arg(value_name = "DIR")]
    backup: PathBuf,
    #[command(flatten)]
    state: State,
}

impl Options {
    pub fn back_up(self, site: &Site) -> Result<()> {
        let place = self.place(site)?;
        process::run(None, async {
            eprintln!("wrote {} records to {}", place.back_up(&self.backup).await?, self.backup.display());
            Ok(())
        })
    }

    pub fn restore(self, site: &Site) -> Result<()> {
        let place = self.place(site)?;
        if matches!(place, StatePlace::Folder(_)) {
            super::make_state_folder(&self.state.folder()?)?;
        }
        process::run(None, async {
            eprintln!("restored {} records", place.restore(&self.backup).await?);
            Ok(())
        })
    }

    fn place(&self, site: &Site) -> Result<StatePlace> {
        let settings = site.settings(Daemons::Manager, Ports::Unused)?;
        Ok(StatePlace::of(&settings.manager, &self.state.folder()?.join(MANAGER_FOLDER)))
    }
}
