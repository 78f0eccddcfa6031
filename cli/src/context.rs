//! What the global options lead to: the definitions, the table and the AWS clients.

use std::{
    fs::File,
    io::{ErrorKind, Read},
};

use anyhow::{Result, bail};
use aws_config::{Region, SdkConfig};
use xgsi_core::{Config, definition::DefinitionError, limits::FILE_BYTES};
use xgsi_processor::{
    admin::Operator,
    aws::{Rate, Services, behavior_version},
    host::Runner,
};
use xgsi_shared::{Reader, internal::sdk};

use crate::{args::Global, failure::Usage};

impl Global {
    /// The definitions file, with `--table` applied.
    pub fn definitions(&self) -> Result<Config> {
        let config = self.file()?;
        match self.table.clone().unwrap_or(config.table) {
            table if table.is_empty() => bail!(Usage(format!(
                "{} names no table; give --table, set XGSI_TABLE, or start the file with table = \"YourTable\"",
                self.config.display()
            ))),
            table => Ok(Config { table, ..config }),
        }
    }

    /// The definitions file as it is.
    pub fn file(&self) -> Result<Config> {
        let (path, mut text) = (self.config.display().to_string(), String::new());
        File::open(&self.config).and_then(|file| file.take(FILE_BYTES as u64 + 1).read_to_string(&mut text)).map_err(
            |error| match error.kind() {
                ErrorKind::NotFound => DefinitionError::of_file(
                    &path,
                    "there is no such file",
                    "run `xgsi init --table NAME`, or give --config",
                ),
                ErrorKind::InvalidData => {
                    DefinitionError::of_file(&path, "the file is not UTF-8", "save it again as UTF-8")
                }
                _ => DefinitionError::of_file(&path, &error.to_string(), "check the path given with --config"),
            },
        )?;
        Ok(Config::parse(&text, &path)?)
    }

    pub fn table_name(&self) -> Result<String> {
        match &self.table {
            Some(table) => Ok(table.clone()),
            None if !self.config.exists() => {
                bail!(Usage(format!(
                    "there is no {} to name the table; give --table or --config, or set XGSI_TABLE",
                    self.config.display()
                )))
            }
            None => Ok(self.definitions()?.table),
        }
    }

    async fn aws(&self) -> Result<SdkConfig> {
        let mut loader = aws_config::defaults(behavior_version());
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(url) = &self.endpoint_url {
            loader = loader.endpoint_url(url);
        }
        let config = loader.load().await;
        if config.region().is_none() {
            bail!(Usage(
                "no AWS Region is set; give --region, set AWS_REGION, or name a --profile that has one".into()
            ));
        }
        Ok(config)
    }

    pub async fn operator(&self) -> Result<Operator> {
        let table = self.table_name()?;
        Ok(Operator::new(&Services::new(&self.aws().await?), &table))
    }

    pub async fn runner(&self, read_cap: Option<Rate>) -> Result<Runner> {
        let table = self.table_name()?;
        Ok(Runner::new(&Services::new(&self.aws().await?), &table, read_cap))
    }

    pub async fn reader(&self) -> Result<Reader> {
        let table = self.table_name()?;
        Ok(Reader::over(sdk::dynamo((&self.aws().await?).into()), &table))
    }
}
