//! Running one statement so that it works through a pooler too.
//!
//! A pooler in transaction mode gives each transaction any of its connections. So nothing is kept in a session: a
//! statement has no name, and its settings are those of a transaction that is sent with it in one round trip.

use tokio_postgres::{
    Client, Row, Transaction,
    types::{ToSql, Type},
};

use super::fault::Outcome;
use crate::Error;

/// What the store relies on, whatever the server's defaults are. A commit must also have reached the synchronous
/// standbys, if there are any; a stricter setting is kept.
pub(super) const SETTINGS: &str = "
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SET LOCAL jit = off;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') IN ('off', 'local')";

pub(super) type Params<'a> = &'a [&'a dyn Param];

/// A value with its type. Asking the server for that would take a round trip, and another of a pooler's connections.
pub(super) trait Param: Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! params {
    ($($rust:ty => $one:ident, $many:ident;)*) => {$(
        params!($rust => $one);
        params!(Option<$rust> => $one);
        params!(Vec<$rust> => $many);
        params!(Vec<Option<$rust>> => $many);
    )*};
    ($rust:ty => $sql:ident) => {
        impl Param for $rust {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$sql)
            }
        }
    };
}

params! {
    bool => BOOL, BOOL_ARRAY;
    i32 => INT4, INT4_ARRAY;
    i64 => INT8, INT8_ARRAY;
    f64 => FLOAT8, FLOAT8_ARRAY;
    &str => TEXT, TEXT_ARRAY;
    String => TEXT, TEXT_ARRAY;
    &[u8] => BYTEA, BYTEA_ARRAY;
}

/// Something that runs a statement. Outside a transaction, each is a transaction of its own.
pub(super) trait Query: Sync {
    fn rows(&self, sql: &str, params: Params<'_>) -> impl Future<Output = Outcome<Vec<Row>>> + Send;

    /// For a statement that always gives a row.
    fn row(&self, sql: &str, params: Params<'_>) -> impl Future<Output = Outcome<Row>> + Send {
        async move { Ok(self.rows(sql, params).await?.pop().ok_or_else(|| Error::internal("a query gave no row"))?) }
    }
}

impl Query for Client {
    async fn rows(&self, sql: &str, params: Params<'_>) -> Outcome<Vec<Row>> {
        let (begin, params) = (format!("BEGIN;{SETTINGS}"), typed(params));
        // The driver queues each when it is first polled. All three are then on their way, whether this future is
        // dropped or the node freezes, and no other user of the connection comes between them.
        let (begun, rows, committed) =
            futures::join!(self.batch_execute(&begin), self.query_typed(sql, &params), self.batch_execute("COMMIT"));
        Ok(begun.and(rows).and_then(|rows| committed.map(|()| rows))?)
    }
}

impl Query for Transaction<'_> {
    async fn rows(&self, sql: &str, params: Params<'_>) -> Outcome<Vec<Row>> {
        Ok(self.query_typed(sql, &typed(params)).await?)
    }
}

fn typed<'a>(params: Params<'a>) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    params.iter().map(|param| param.typed()).collect()
}
