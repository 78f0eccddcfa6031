//! A base table and one index's tables in memory, which answer a machine's requests.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use crate::{
    Config, Index, IndexId, Item, KeySchema, Query, QueryError, Scalar,
    key::{KeyAttribute, PK, SK},
    query::{Machine, Next, Page, Pager, Request},
    rows::Rows,
};

pub struct Store {
    pub index: Arc<Index>,
    pub base: BTreeMap<String, Item>,
    /// By table and `xgsi_pk`, and then by `xgsi_sk`.
    pub rows: BTreeMap<(String, String), BTreeMap<String, Item>>,
    pub rows_read: usize,
    pub items_fetched: usize,
    pub rounds: usize,
}

impl Store {
    /// Items are keyed by the string `id`.
    pub fn new(definition: &str, items: impl IntoIterator<Item = Item>) -> Self {
        let config = Config::parse(&format!("table = 'App'\n[index.It]\n{definition}"), "").expect(definition);
        let schema = KeySchema(vec![KeyAttribute { name: "id".into(), kind: Scalar::S }]);
        let id = IndexId { index: "It".into(), generation: 1 };
        let index = Arc::new(Index::new("App", id, config.indexes["It"].clone(), schema));
        let base: BTreeMap<_, _> = items.into_iter().map(|item| (item.text("id").unwrap().to_owned(), item)).collect();
        let mut rows = BTreeMap::<_, BTreeMap<_, _>>::new();
        for entry in base.values().flat_map(|item| index.entries(item, &index.key_schema.id(item).unwrap())) {
            let row = entry.to_row();
            rows.entry((index.table.clone(), entry.key.pk)).or_default().insert(entry.key.sk, row);
        }
        Self { index, base, rows, rows_read: 0, items_fetched: 0, rounds: 0 }
    }

    fn query(&self, body: &serde_json::Value) -> Rows {
        let value = |name: &str| body["ExpressionAttributeValues"][name]["S"].as_str();
        let bound = |name| value(name).map_or(Bound::Unbounded, Bound::Included);
        let (mut lower, mut upper, forward) = (bound(":lower"), bound(":upper"), body["ScanIndexForward"] == true);
        if let Some(start) = body["ExclusiveStartKey"][SK]["S"].as_str() {
            assert!(value(":lower").is_none_or(|it| it <= start) && value(":upper").is_none_or(|it| start <= it));
            *(if forward { &mut lower } else { &mut upper }) = Bound::Excluded(start);
        }
        let partition = (body["TableName"].as_str().unwrap().to_owned(), value(":pk").unwrap().to_owned());
        let rows = self.rows.get(&partition).into_iter().flat_map(|it| it.range::<str, _>((lower, upper)));
        let limit = body["Limit"].as_u64().map_or(usize::MAX, |limit| limit as usize);
        assert!(limit > 0);
        let rows: Box<dyn Iterator<Item = _>> = if forward { Box::new(rows) } else { Box::new(rows.rev()) };
        let items: Vec<Item> = rows.take(limit).map(|(_, row)| row.clone()).collect();
        let key = |row: &Item| [PK, SK].into_iter().map(|name| (name, row.text(name).unwrap())).collect();
        let last_evaluated_key = items.last().filter(|_| items.len() == limit).map(key);
        Rows { items, last_evaluated_key, ..Rows::default() }
    }

    fn answer(&mut self, request: Request) -> Rows {
        match request {
            Request::Query(body) => {
                let rows = self.query(&body);
                self.rows_read += rows.items.len();
                rows
            }
            Request::Get(keys) => {
                self.items_fetched += keys.len();
                let items = keys.iter().filter_map(|key| self.base.get(key.text("id")?).cloned()).collect();
                Rows { items, ..Rows::default() }
            }
        }
    }

    pub fn drive<T>(&mut self, mut machine: Machine<T>) -> Result<T, QueryError> {
        let mut answers = Vec::new();
        loop {
            match machine.advance(answers)? {
                Next::Ask(requests) => answers = requests.into_iter().map(|it| self.answer(it)).collect(),
                Next::Done(result) => return Ok(result),
            }
            self.rounds += 1;
        }
    }

    pub fn page(&mut self, query: &Query) -> Result<Page, QueryError> {
        self.drive(Pager::default().page(self.index.clone(), query.clone()))
    }

    /// The ids on all pages, with each cursor passed on as text.
    pub fn ids(&mut self, mut query: Query) -> Result<Vec<String>, QueryError> {
        let mut ids = Vec::new();
        loop {
            let page = self.page(&query)?;
            assert!(query.limit.is_none_or(|limit| page.items.len() <= limit));
            ids.extend(page.items.iter().map(|item| item.text("id").unwrap().to_owned()));
            let Some(cursor) = page.cursor else { return Ok(ids) };
            query.cursor = Some(cursor.to_string().parse()?);
        }
    }
}
