//! Asking about nodes, labels and attributes.

use std::collections::{BTreeMap, BTreeSet};

use heddle_proto::v1;
use heddle_proto::v1::cluster_server::Cluster;

use super::Clients;
use crate::pass::Pass;
use crate::records::{Id, nodes};
use crate::{Result, yarn};

impl Clients {
    async fn all_nodes(&self, pass: &Pass) -> Result<Vec<v1::Node>> {
        Ok(self.manager.list_nodes(pass.on(Default::default())).await?.into_inner().nodes)
    }

    async fn labelled_nodes(&self, pass: &Pass) -> Result<impl Iterator<Item = v1::Node>> {
        Ok(self.all_nodes(pass).await?.into_iter().filter(|node| nodes::is_active(node) && !node.partition.is_empty()))
    }

    /// Each host's attributes, by their full names.
    async fn host_attributes(&self, pass: &Pass) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
        let mut hosts = BTreeMap::<_, BTreeMap<_, _>>::new();
        for node in self.all_nodes(pass).await?.into_iter().filter(|node| !node.attributes.is_empty()) {
            hosts.entry(yarn::NodeId::read(&node.id).host).or_default().extend(node.attributes);
        }
        Ok(hosts)
    }

    pub(super) async fn metrics(&self, pass: &Pass) -> Result<yarn::MetricsResponse> {
        let counts = self.manager.get_cluster(pass.on(Default::default())).await?.into_inner().nodes;
        let count = |state| counts.get(state).copied().unwrap_or(0);
        let (active, unhealthy, decommissioning) = (count("RUNNING"), count("UNHEALTHY"), count("DECOMMISSIONING"));
        let nodes = yarn::metrics_response::Nodes {
            all: active + unhealthy + decommissioning,
            active,
            unhealthy,
            decommissioning,
            decommissioned: count("DECOMMISSIONED"),
            lost: count("LOST"),
            rebooted: count("REBOOTED"),
            shutdown: count("SHUTDOWN"),
        };
        Ok(yarn::MetricsResponse { nodes })
    }

    pub(super) async fn nodes(&self, pass: &Pass, request: yarn::NodesRequest) -> Result<yarn::NodesResponse> {
        let (states, all) =
            (BTreeSet::from_iter(request.states), self.all_nodes(pass).await?.into_iter().map(nodes::report));
        Ok(yarn::NodesResponse {
            reports: all.filter(|node| states.is_empty() || states.contains(&node.state)).collect(),
        })
    }

    pub(super) async fn labels(&self, pass: &Pass) -> Result<yarn::LabelsResponse> {
        let partitions = self.manager.get_cluster(pass.on(Default::default())).await?.into_inner().partitions;
        let labels = partitions.into_iter().map(|it| yarn::Label { name: it.name, exclusive: it.exclusive });
        Ok(yarn::LabelsResponse { labels: labels.filter(|label| !label.name.is_empty()).collect() })
    }

    pub(super) async fn labels_by_node(&self, pass: &Pass) -> Result<yarn::NodeLabelsResponse> {
        let entry = |node: v1::Node| yarn::NodeLabels { node: Id::read(&node.id), labels: vec![node.partition] };
        Ok(yarn::NodeLabelsResponse { nodes: self.labelled_nodes(pass).await?.map(entry).collect() })
    }

    pub(super) async fn nodes_by_label(&self, pass: &Pass, request: yarn::Names) -> Result<yarn::LabelNodesResponse> {
        let (wanted, mut labels) = (BTreeSet::from_iter(request.names), BTreeMap::<_, Vec<_>>::new());
        for node in
            self.labelled_nodes(pass).await?.filter(|node| wanted.is_empty() || wanted.contains(&node.partition))
        {
            labels.entry(node.partition).or_default().push(Id::read(&node.id));
        }
        let labels = labels.into_iter().map(|(label, nodes)| yarn::label_nodes_response::Entry { label, nodes });
        Ok(yarn::LabelNodesResponse { labels: labels.collect() })
    }

    pub(super) async fn attributes(&self, pass: &Pass) -> Result<yarn::AttributeKeysResponse> {
        let names: BTreeSet<_> =
            self.host_attributes(pass).await?.into_values().flat_map(BTreeMap::into_keys).collect();
        let info = |name: &String| yarn::attribute_keys_response::Info {
            key: nodes::attribute_key(name),
            ..Default::default()
        };
        Ok(yarn::AttributeKeysResponse { attributes: names.iter().map(info).collect() })
    }

    pub(super) async fn attributes_by_host(
        &self,
        pass: &Pass,
        request: yarn::Names,
    ) -> Result<yarn::HostAttributesResponse> {
        let (wanted, mut hosts) = (BTreeSet::from_iter(request.names), self.host_attributes(pass).await?);
        hosts.retain(|host, _| wanted.is_empty() || wanted.contains(host));
        let hosts =
            hosts.into_iter().map(|(host, own)| yarn::HostAttributes { host, attributes: nodes::attributes(own) });
        Ok(yarn::HostAttributesResponse { hosts: hosts.collect() })
    }

    pub(super) async fn hosts_by_attribute(
        &self,
        pass: &Pass,
        request: yarn::AttributeHostsRequest,
    ) -> Result<yarn::AttributeHostsResponse> {
        let wanted: BTreeSet<_> = request.keys.iter().map(|key| format!("{}/{}", key.prefix, key.name)).collect();
        let mut attributes = BTreeMap::<_, Vec<_>>::new();
        for (host, own) in self.host_attributes(pass).await? {
            for (name, value) in own.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name)) {
                attributes.entry(name).or_default().push(yarn::TextEntry { key: host.clone(), value });
            }
        }
        let entry = |(name, hosts): (String, _)| yarn::attribute_hosts_response::Entry {
            key: nodes::attribute_key(&name),
            hosts,
        };
        Ok(yarn::AttributeHostsResponse { attributes: attributes.into_iter().map(entry).collect() })
    }
}
