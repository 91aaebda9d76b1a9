//! A host's actor to start a runtime under, by which a test reaches the runtime's own actors.

use ractor::{Actor, ActorProcessingErr, ActorRef};

struct Host;

#[cfg_attr(feature = "async-trait", ractor::async_trait)]
impl Actor for Host {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

pub async fn supervisor() -> ActorRef<()> {
    Actor::spawn(None, Host, ()).await.unwrap().0
}
