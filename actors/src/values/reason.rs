//! The causes that Callboard itself reports. Outside they are strings, since agents and providers add their own.

use std::borrow::Cow;

use super::{Error, ErrorKind};

macro_rules! reasons {
    ($($kind:ident: $($reason:ident)*;)*) => {
        /// A cause of failure. Its word is its name in snake case, which is stored and can never change.
        #[doc(hidden)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum Reason {
            $($($reason,)*)*
        }

        impl Reason {
            fn kind(self) -> ErrorKind {
                match self {
                    $($(Self::$reason)|* => ErrorKind::$kind,)*
                }
            }
        }
    };
}

reasons! {
    Auth: AdminOnly AuthRequired BadToken HostNotAllowed OriginNotAllowed RejectedKey Unauthorized;
    Config: InvalidConfig MissingCapabilities MissingKey MixedVersions NoAgent NoModel NotAllowed NotInstalled
        PolicyUnenforceable Redirected SettingRefused StoreRefused ToolCollision UnknownProvider UnknownServer
        SandboxUnavailable;
    Internal: Internal Panic;
    Protocol: BadReply BadResponse HandshakeFailed InvalidArguments MethodNotAllowed NotAcp RouteNotFound
        UnsupportedVersion;
    Timeout: ListTimeout ProviderTimeout SlowRequest StartTimeout Timeout ToolTimeout WorkerSilent;
    Transport: CallCancelled CircuitOpen ClaimLost ClosedPipe ConnectionFailed Interrupted MachineGone OutputFailed
        Overloaded ServerCrashed SessionBusy ShuttingDown StartFailed StoreFailed StreamCut TerminalFailed
        Terminated Unavailable Unreachable WorkerCrashed;
    Upstream: AgentError AgentNotFound AllTargetsFailed Budget Cancelled Conflict ContextOverflow HttpError InvalidOutput
        NotFound PermissionNotFound ProviderError QuotaExhausted RateLimited RequestNotFound RequestRefused
        ServerError SessionClosed SessionNotFound TooDeep TooLarge ToolFailed ToolNotFound WriteFailed
        GitFailed NoWorkspace NotARepository SetupFailed
        CheckFailed MaxVisits QuotaExceeded Refused Unanswered;
}

impl Reason {
    /// The reason of `error`, unless it is an agent's own.
    pub fn of(error: &Error) -> Option<Self> {
        error.reason().parse().ok()
    }

    /// Its word.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// An error with this reason. The `message` names the thing, the cause and the remedy.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error::new(self.kind(), self, message)
    }
}

impl From<Reason> for Cow<'static, str> {
    fn from(reason: Reason) -> Self {
        reason.as_str().into()
    }
}
