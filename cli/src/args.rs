//! The command line's grammar. Doc comments here are the help text.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use xgsi_core::{Config, definition::parse_settle};
use xgsi_processor::{aws::Rate, job::Options};

/// External global secondary indexes for DynamoDB
#[derive(Parser)]
#[command(name = "xgsi", version, after_help = OVERVIEW)]
pub struct Arguments {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

const OVERVIEW: &str = "Examples:
  xgsi demo                      see it work, with no set-up
  xgsi init --table App          start xgsi.toml for your table
  xgsi apply                     build the indexes that it defines
  xgsi query Lookup --pk 'STATUS#PENDING'

Exit codes: 0 done, 1 failed, 2 bad usage or definition, 3 drift or trouble found";

#[derive(Args)]
#[command(next_help_heading = "Everywhere", next_display_order = 100)]
pub struct Global {
    /// The definitions file
    #[arg(long, global = true, value_name = "FILE", default_value = "xgsi.toml")]
    pub config: PathBuf,
    /// The base table, in place of the file's
    #[arg(long, global = true, env = "XGSI_TABLE", value_name = "NAME")]
    pub table: Option<String>,
    /// Where DynamoDB is, such as the address that `xgsi dev` prints
    #[arg(long, global = true, value_name = "URL")]
    pub endpoint_url: Option<String>,
    /// The AWS Region
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// The AWS profile
    #[arg(long, global = true)]
    pub profile: Option<String>,
    /// How to print results
    #[arg(long, global = true, value_enum, value_name = "FORM", default_value_t = Form::Table)]
    pub output: Form,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Form {
    Table,
    Json,
    DynamodbJson,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the whole job on an embedded engine, with no set-up
    Demo,
    /// Serve the embedded DynamoDB-compatible engine on loopback
    #[command(after_help = "Example:\n  xgsi dev --port 8000 --data local.db")]
    Dev {
        /// 0 picks a free one
        #[arg(long, default_value_t = 8000)]
        port: u16,
        /// Keep the tables in this file, not in memory
        #[arg(long, value_name = "FILE")]
        data: Option<String>,
    },
    /// Write xgsi.toml, with the table's native GSIs as commented examples
    #[command(after_help = "Example:\n  xgsi init --table App")]
    Init,
    /// Check the file, with no AWS access; with items, show the entries that it gives them
    #[command(after_help = "Example:\n  xgsi validate --items samples.jsonl")]
    Validate {
        /// Items as JSON, plain or DynamoDB's: one after another, or in a list
        #[arg(long, value_name = "FILE")]
        items: Option<PathBuf>,
    },
    /// Keep the indexes up from this process, as the Lambda would
    Run {
        /// Read units a second that rechecks may take from the base table, or `unlimited` [default: a share of its capacity]
        #[arg(long, value_name = "UNITS")]
        max_rcu: Option<Rate>,
        /// How much to log: error, warn or info
        #[arg(long, env = "XGSI_LOG", value_name = "LEVEL", default_value = "warn")]
        log: tracing::Level,
    },
    /// Show what apply would do, with sampled entries, violations, hot keys and cost
    #[command(after_help = "Example:\n  xgsi plan --sample 5000 --rate 200")]
    Plan {
        /// How many items to try the definitions on
        #[arg(long, value_name = "ITEMS", value_parser = at_least_one, default_value = "1000")]
        sample: usize,
        /// Exit with 3 if apply would change anything
        #[arg(long)]
        check: bool,
        /// Give the monthly bill at this many changes a second, in place of the rate that the stream shows
        #[arg(long, value_name = "CHANGES", value_parser = changes_a_second)]
        rate: Option<f64>,
        #[command(flatten)]
        settle: Settle,
        #[command(flatten)]
        rates: Rates,
    },
    /// Create, backfill and activate what the file defines; resumes if run again, and never deletes
    #[command(after_help = "Examples:\n  xgsi apply --max-rcu 500\n  xgsi apply --yes --on lambda --no-wait")]
    Apply {
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
        /// Build, but leave readers where they are until `xgsi activate`
        #[arg(long)]
        no_activate: bool,
        #[command(flatten)]
        settle: Settle,
        #[command(flatten)]
        scan: Scan,
    },
    /// Read an index
    #[command(after_help = "Examples:
  xgsi query Lookup --where \"email = 'Ada@Example.com'\"
  xgsi query Lookup --where \"status IN ['NEW', 'PAID'] AND created_at >= '2027-01'\" --limit 20
  xgsi query ByTag --where \"contains(tags, 'garden') AND contains(tags, 'sale')\"
  xgsi query Lookup --pk 'STATUS#PENDING' --begins-with 2024-06 --desc --limit 20
  xgsi query ByTag --pk garden --eq eu --between 10 50 --output json")]
    Query(Box<QueryArguments>),
    /// Count and add up what a query would give, from the index's totals if it keeps them
    #[command(after_help = "Examples:
  xgsi total Orders --where \"status = 'PAID' AND created_at >= '2027-01'\" --by-bucket
  xgsi total Scores --pk global --gt 4200 --output json")]
    Total {
        #[command(flatten)]
        keys: Box<KeyArguments>,
        /// One line for each bucket that has entries
        #[arg(long)]
        by_bucket: bool,
    },
    /// Answer DynamoDB's own Query on xgsi's indexes, on loopback, for any AWS SDK
    #[command(after_help = "Example:\n  xgsi serve --table App --port 8100")]
    Serve {
        /// 0 picks a free one
        #[arg(long, default_value_t = 8100)]
        port: u16,
        /// Answer even from an index that may have missed changes
        #[arg(long)]
        allow_stale: bool,
    },
    /// Show each index's state, progress, lag and violations, and what to do next
    #[command(after_help = "Example:\n  xgsi status --wait --check")]
    Status {
        /// Exit with 3 if anything needs attention
        #[arg(long)]
        check: bool,
        /// First wait until builds are done and the indexes have caught up
        #[arg(long)]
        wait: bool,
        /// Fail if the wait takes longer, such as 90s or 2h
        #[arg(long, requires = "wait", value_name = "TIME", value_parser = humantime::parse_duration)]
        timeout: Option<Duration>,
    },
    /// For one item, show the entries that it should have, those it has, and why a rule gave none
    #[command(after_help = "Example:\n  xgsi inspect --key '{\"PK\": \"USER#ada\", \"SK\": \"PROFILE\"}'")]
    Inspect {
        /// The item's key, as plain JSON or DynamoDB JSON
        #[arg(long, value_name = "JSON")]
        key: String,
    },
    /// Count missing, dangling and different entries, on a live table
    #[command(after_help = "Examples:\n  xgsi verify --sample 10000\n  xgsi verify Lookup --repair")]
    Verify {
        /// One index, in place of all
        index: Option<String>,
        /// Mend what is found; without this, nothing is written
        #[arg(long)]
        repair: bool,
        /// Check about this many items and entries, not all
        #[arg(long, value_name = "ITEMS", value_parser = at_least_one)]
        sample: Option<usize>,
        #[command(flatten)]
        scan: Scan,
    },
    /// Write one index's entries again, or write its keys onto the base items for a native GSI
    #[command(after_help = "Examples:\n  xgsi backfill Lookup\n  xgsi backfill Lookup --into-gsi GSI1")]
    Backfill {
        /// The index's name
        index: String,
        /// Fill this native GSI's key attributes from the definition; this updates your items
        #[arg(long, value_name = "NAME", conflicts_with = "on")]
        into_gsi: Option<String>,
        /// On a global table: no other Region writes to it, so no update here can undo a write there
        #[arg(long, requires = "into_gsi")]
        only_writer: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        scan: Scan,
    },
    /// Switch readers to a generation, or roll back
    #[command(after_help = "Example:\n  xgsi activate Lookup --generation 2")]
    Activate {
        /// The index's name
        index: String,
        /// As `xgsi status` lists it
        #[arg(long, value_name = "NUMBER")]
        generation: u32,
    },
    /// Stop keeping an index up, and delete its table
    #[command(after_help = "Example:\n  xgsi drop Lookup --generation 1")]
    Drop {
        /// The index's name
        index: String,
        /// One generation, in place of all
        #[arg(long, value_name = "NUMBER")]
        generation: Option<u32>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Pause the jobs that are running on Lambda
    Pause,
    /// Resume paused jobs
    Resume,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(xgsi completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn changes_a_second(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.0..=1e7).contains(rate)).ok_or("give a number from 0 to 10000000, such as 0.5")
}

fn at_least_one(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|number| *number > 0).ok_or("give a whole number, at least 1")
}

#[derive(Args)]
pub struct Settle {
    /// When a write is double-checked, in place of the file's `settle`
    #[arg(long, value_name = "TIME", value_parser = settle)]
    settle: Option<Duration>,
}

fn settle(text: &str) -> Result<Duration, &'static str> {
    parse_settle(text).ok_or("give whole seconds, from 4s to 15m")
}

impl Settle {
    pub fn over(&self, config: Config) -> Config {
        Config { settle: self.settle.or(config.settle), ..config }
    }
}

#[derive(Args)]
pub struct Rates {
    /// Read units a second, or `unlimited` [default: a quarter of the table's capacity, or else 2000]
    #[arg(long, value_name = "UNITS")]
    max_rcu: Option<Rate>,
    /// Write units a second, or `unlimited` [default: half of a derived table's capacity, or else 2000]
    #[arg(long, value_name = "UNITS")]
    max_wcu: Option<Rate>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Place {
    Local,
    Lambda,
}

#[derive(Args)]
pub struct Scan {
    #[command(flatten)]
    rates: Rates,
    /// Where the scan runs [default: local]
    #[arg(long, value_enum, value_name = "PLACE")]
    on: Option<Place>,
    /// With `--on lambda`, return once the job has started
    #[arg(long)]
    pub no_wait: bool,
}

impl Rates {
    pub fn options(&self) -> Options {
        Options { max_reads: self.max_rcu, max_writes: self.max_wcu, ..Options::default() }
    }
}

impl Scan {
    pub fn options(&self) -> Options {
        Options { on_lambda: self.on == Some(Place::Lambda), ..self.rates.options() }
    }
}

#[derive(Args)]
pub struct QueryArguments {
    #[command(flatten)]
    pub keys: KeyArguments,
    /// Reverse the index's order
    #[arg(long)]
    pub desc: bool,
    /// Stop after this many, and print a cursor to stderr if there may be more
    #[arg(long, value_name = "COUNT", value_parser = at_least_one)]
    pub limit: Option<usize>,
    /// Go on from an earlier query's cursor
    #[arg(long)]
    pub cursor: Option<String>,
    /// Return whole base items, leaving out any that no longer yields its entry
    #[arg(long)]
    pub fetch: bool,
    /// Show this item as it is now, though the index may lag; its key is JSON, as for `inspect`. May be repeated
    #[arg(long, value_name = "KEY")]
    pub fresh: Vec<String>,
    /// Print the Query requests as JSON, and send none
    #[arg(long)]
    pub explain: bool,
}

/// Which entries to read.
#[derive(Args)]
pub struct KeyArguments {
    /// The index's name
    pub index: String,
    /// A PartiQL condition on the items' own attributes; its values go through the index's filters
    #[arg(long = "where", value_name = "CONDITION", conflicts_with_all = ["pk", "eq", "RangeArguments"])]
    pub condition: Option<String>,
    /// The rule that the condition is about, where several could answer it
    #[arg(long, value_name = "NAME", conflicts_with = "pk")]
    pub entity: Option<String>,
    /// The finished partition key, with binary as base64; repeat it for several parts
    #[arg(long, required_unless_present = "condition", value_name = "VALUE", allow_hyphen_values = true)]
    pub pk: Vec<String>,
    /// The next part of the sort key equals this; may be repeated
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub eq: Vec<String>,
    #[command(flatten)]
    pub range: RangeArguments,
    /// Read this whole generation, not the active one
    #[arg(long, value_name = "NUMBER")]
    pub generation: Option<u32>,
    /// Answer even if the index may have missed changes
    #[arg(long)]
    pub allow_stale: bool,
}

#[derive(Args)]
#[group(multiple = false)]
pub struct RangeArguments {
    /// The next part is less than this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub lt: Option<String>,
    /// The next part is at most this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub le: Option<String>,
    /// The next part is greater than this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub gt: Option<String>,
    /// The next part is at least this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub ge: Option<String>,
    /// The next part starts with this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub begins_with: Option<String>,
    /// The next part is from LOW to HIGH, both included; only one range can be given
    #[arg(long, num_args = 2, value_names = ["LOW", "HIGH"], allow_hyphen_values = true, action = clap::ArgAction::Set)]
    pub between: Vec<String>,
}
