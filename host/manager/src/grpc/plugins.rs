//! The `Plugins` service.

use heddle_proto::v1;
use heddle_proto::v1::plugins_server::Plugins;
use tonic::Request;

use super::{Grpc, Reply, Streamed, open, reply, stream};
use crate::Rollback;

#[tonic::async_trait]
impl Plugins for Grpc {
    type InstallStream = Streamed<v1::PluginChange>;
    type PreviewStream = Streamed<v1::PluginChange>;
    type GetFaultStream = Streamed<v1::FaultPiece>;
    type RollbackStream = Streamed<v1::PluginChange>;
    type RemoveStream = Streamed<v1::PluginChange>;
    type ShadowStream = Streamed<v1::ShadowReport>;

    async fn install(&self, request: Request<v1::InstallRequest>) -> Reply<Self::InstallStream> {
        let (name, request) = open(request)?;
        stream(self.0.begin_install(name.user(), request).await?)
    }

    async fn preview(&self, request: Request<v1::InstallRequest>) -> Reply<Self::PreviewStream> {
        let (name, request) = open(request)?;
        stream(self.0.begin_preview(name.user(), request).await?)
    }

    async fn rollback(&self, request: Request<v1::RollbackRequest>) -> Reply<Self::RollbackStream> {
        let (admin, v1::RollbackRequest { name, kind, digest, expected }) = open(request)?;
        stream(self.0.begin_rollback(admin.user(), Rollback { name, kind, digest, expected }).await?)
    }

    async fn remove(&self, request: Request<v1::RemoveRequest>) -> Reply<Self::RemoveStream> {
        let (name, request) = open(request)?;
        stream(self.0.begin_removal(name.user(), request.kind, request.name).await?)
    }

    async fn history(&self, request: Request<v1::HistoryRequest>) -> Reply<v1::HistoryResponse> {
        reply(Ok(v1::HistoryResponse { plugins: self.0.plugin_histories(open(request)?.0.user()).await? }))
    }

    async fn shadow(&self, request: Request<v1::ShadowRequest>) -> Reply<Self::ShadowStream> {
        let (name, request) = open(request)?;
        stream(self.0.begin_shadow(name.user(), request).await?)
    }

    async fn set_data(&self, request: Request<v1::SetDataRequest>) -> Reply<v1::PluginData> {
        let (admin, v1::SetDataRequest { name, text }) = open(request)?;
        reply(self.0.set_plugin_data(admin.user(), name, text).await)
    }

    async fn get_data(&self, request: Request<v1::GetDataRequest>) -> Reply<v1::PluginData> {
        let (admin, request) = open(request)?;
        reply(self.0.plugin_data(admin.user(), &request.name).await)
    }

    async fn list_data(&self, request: Request<v1::ListDataRequest>) -> Reply<v1::ListDataResponse> {
        reply(Ok(v1::ListDataResponse { data: self.0.list_plugin_data(open(request)?.0.user()).await? }))
    }

    async fn remove_data(&self, request: Request<v1::RemoveDataRequest>) -> Reply<v1::RemoveDataResponse> {
        let (admin, request) = open(request)?;
        reply(self.0.remove_plugin_data(admin.user(), request.name).await.map(|()| v1::RemoveDataResponse {}))
    }

    async fn list_faults(&self, request: Request<v1::ListFaultsRequest>) -> Reply<v1::ListFaultsResponse> {
        reply(Ok(v1::ListFaultsResponse { faults: self.0.saved_faults(open(request)?.0.user()).await? }))
    }

    async fn get_fault(&self, request: Request<v1::GetFaultRequest>) -> Reply<Self::GetFaultStream> {
        let (admin, request) = open(request)?;
        stream(tokio_stream::iter(self.0.saved_fault(admin.user(), request.id).await?.into_iter().map(Ok)))
    }
}
