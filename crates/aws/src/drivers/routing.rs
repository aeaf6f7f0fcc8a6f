use std::rc::Rc;

use aws_sdk_ec2::types::{self as api, ResourceType, VpcEndpointType};
use kelson_model::kinds::{
    Route, RouteTable, RouteTableAssociation, RouteTarget, Subnet, VpcEndpoint,
};
use kelson_model::{Attrs, Found, Owner, Ref, Tags};

use super::ec2::{self, filter, tagging};
use super::{changes, id, list, refs};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Error, Result, Tolerate, sent};
use crate::observe::{Scan, untagged};

/// kelson's route tables as EC2 describes them, with their routes and associations.
async fn tables(scan: &Scan<'_>) -> Result<Rc<Vec<api::RouteTable>>> {
    scan.once(async || {
        let mut tables = items!(scan, scan.ec2.describe_route_tables().filters(scan.owned()))?;
        tables.retain(|table| scan.own_name::<RouteTable>(&ec2::tags(table.tags())).is_some());
        Ok(tables)
    })
    .await
}

impl Driver for RouteTable {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeRouteTables"],
        create: &["ec2:CreateRouteTable", "ec2:CreateTags"],
        update: &["ec2:CreateTags"],
        delete: &["ec2:DeleteRouteTable"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let found = |table: &api::RouteTable| {
            Some(scan.ec2_found(
                table.route_table_id()?,
                Self { vpc: Ref::new(table.vpc_id()?) },
                table.tags(),
            ))
        };
        Ok(tables(scan).await?.iter().filter_map(found).collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = cx.ec2.create_route_table().client_token(&cx.token).vpc_id(&self.vpc);
        let made = call!(cx, request.tag_specifications(tagging(ResourceType::RouteTable, tags)))?;
        sent(made.route_table().and_then(|table| table.route_table_id()), "the table's ID").map(id)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_route_table().route_table_id(old.id())).map(drop)
    }

    async fn holders(old: &Found<Self>, cx: &Cx<'_>) -> Result<Vec<String>> {
        let tables = items!(cx, cx.ec2.describe_route_tables().route_table_ids(old.id()))?;
        let associations = tables.iter().flat_map(api::RouteTable::associations);
        Ok(associations.filter_map(|each| Some(format!("subnet {}", each.subnet_id()?))).collect())
    }
}

/// Completes a `CreateRoute` or a `ReplaceRoute`, which take the same parameters.
macro_rules! routed {
    ($request:expr, $route:expr) => {{
        let request = $request
            .route_table_id(&$route.table)
            .destination_cidr_block($route.destination.to_string());
        match &$route.target {
            RouteTarget::InternetGateway(gateway) => request.gateway_id(gateway),
            RouteTarget::NatGateway(gateway) => request.nat_gateway_id(gateway),
            RouteTarget::Interface(interface) => request.network_interface_id(interface),
            RouteTarget::TransitGateway(id) => request.transit_gateway_id(id),
            RouteTarget::Peering(id) => request.vpc_peering_connection_id(id),
        }
    }};
}

fn target(route: &api::Route) -> RouteTarget {
    None.or(route.nat_gateway_id().map(|id| RouteTarget::NatGateway(Ref::new(id))))
        .or(route.transit_gateway_id.clone().map(RouteTarget::TransitGateway))
        .or(route.vpc_peering_connection_id.clone().map(RouteTarget::Peering))
        .or(route.network_interface_id().map(|id| RouteTarget::Interface(Ref::new(id))))
        // Any other target is one that kelson would not have chosen, and so differs anyway.
        .unwrap_or_else(|| {
            RouteTarget::InternetGateway(Ref::new(route.gateway_id().unwrap_or_default()))
        })
}

impl Driver for Route {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeRouteTables"],
        create: &["ec2:CreateRoute"],
        update: &["ec2:ReplaceRoute"],
        delete: &["ec2:DeleteRoute"],
    };

    /// A route has no tags, so only the state's memory tells kelson's from those of Kubernetes or
    /// of the user.
    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let tables = tables(scan).await?;
        let former = scan.model.filter(|_| !scan.sweep).map(|model| &model.former.routes);
        let routes =
            tables.iter().flat_map(|table| table.routes().iter().map(move |route| (table, route)));
        let found = routes.filter_map(|(table, route)| {
            let destination = route.destination_cidr_block()?.parse().ok()?;
            let place =
                (scan.own_name::<RouteTable>(&ec2::tags(table.tags()))?.to_owned(), destination);
            let is_own = former.is_some_and(|former| former.contains(&place));
            let table = table.route_table_id()?;
            let settings = Self { table: Ref::new(table), destination, target: target(route) };
            let owner = if is_own { Owner::Kelson } else { Owner::Parent };
            Some(untagged(format!("{destination} in {table}"), settings, Attrs::new(), owner))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        call!(cx, routed!(cx.ec2.create_route(), self)).map(|_| Attrs::new())
    }

    async fn update(&self, cx: &Cx<'_>, _: &Found<Self>) -> Result<()> {
        call!(cx, routed!(cx.ec2.replace_route(), self)).map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let Self { table, destination, .. } = &old.resource;
        let request = cx.ec2.delete_route().route_table_id(table);
        call!(cx, request.destination_cidr_block(destination.to_string())).map(drop)
    }
}

async fn move_association(
    cx: &Cx<'_>,
    association: &str,
    table: &Ref<RouteTable>,
) -> Result<Attrs> {
    let made = call!(
        cx,
        cx.ec2.replace_route_table_association().association_id(association).route_table_id(table)
    )?;
    sent(made.new_association_id(), "the association's ID").map(id)
}

impl Driver for RouteTableAssociation {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeRouteTables", "ec2:DescribeSubnets"],
        create: &["ec2:AssociateRouteTable"],
        update: &["ec2:ReplaceRouteTableAssociation"],
        delete: &["ec2:DisassociateRouteTable"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let (tables, subnets) = futures::try_join!(tables(scan), scan.own::<Subnet>())?;
        let found =
            tables.iter().flat_map(api::RouteTable::associations).filter_map(|association| {
                let subnet =
                    subnets.iter().find(|subnet| association.subnet_id() == Some(subnet.id()))?;
                let settings = Self {
                    subnet: Ref::new(subnet.id()),
                    table: Ref::new(association.route_table_id()?),
                };
                Some(untagged(
                    subnet.name.clone(),
                    settings,
                    id(association.route_table_association_id()?),
                    Owner::Kelson,
                ))
            });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        let made = call!(
            cx,
            cx.ec2.associate_route_table().subnet_id(&self.subnet).route_table_id(&self.table)
        )
        .unless(|error| error.code() == "Resource.AlreadyAssociated")?;
        if let Some(made) = made {
            return sent(made.association_id(), "the association's ID").map(id);
        }
        // Somebody moved the subnet to a table that is not the cluster's.
        let tables = items!(
            cx,
            cx.ec2.describe_route_tables().filters(filter("association.subnet-id", [&self.subnet]))
        )?;
        let mut associations = tables.iter().flat_map(api::RouteTable::associations);
        let theirs = associations.find(|each| each.subnet_id() == Some(self.subnet.as_str()));
        let theirs = sent(
            theirs.and_then(|it| it.route_table_association_id()),
            "the subnet's association",
        )?;
        move_association(cx, theirs, &self.table).await
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        move_association(cx, old.id(), &self.table).await.map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.disassociate_route_table().association_id(old.id())).map(drop)
    }
}

/// The settings of an endpoint that is not gone, or going.
pub(super) fn read_endpoint(endpoint: &api::VpcEndpoint) -> Option<VpcEndpoint> {
    // The API's model capitalises states, and its answers do not.
    let gone = endpoint.state()?.as_str().to_lowercase().starts_with("delet");
    (!gone).then_some(VpcEndpoint {
        vpc: Ref::new(endpoint.vpc_id()?),
        service: endpoint.service_name.clone()?,
        tables: refs(endpoint.route_table_ids()),
    })
}

impl Driver for VpcEndpoint {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeVpcEndpoints"],
        create: &["ec2:CreateVpcEndpoint", "ec2:CreateTags"],
        update: &["ec2:ModifyVpcEndpoint", "ec2:CreateTags"],
        delete: &["ec2:DeleteVpcEndpoints"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let endpoints = scan.endpoints().await?;
        let found = endpoints.iter().filter(|it| scan.owns(it.tags())).filter_map(|endpoint| {
            let id = endpoint.vpc_endpoint_id()?;
            Some(scan.ec2_found(id, read_endpoint(endpoint)?, endpoint.tags()))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = (cx.ec2.create_vpc_endpoint())
            .client_token(&cx.token)
            .vpc_endpoint_type(VpcEndpointType::Gateway)
            .vpc_id(&self.vpc)
            .service_name(&self.service)
            .set_route_table_ids(list(&self.tables))
            .tag_specifications(tagging(ResourceType::VpcEndpoint, tags));
        let made = call!(cx, request)?;
        sent(made.vpc_endpoint().and_then(|it| it.vpc_endpoint_id()), "the endpoint's ID").map(id)
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        let (add, remove) = changes(&old.resource.tables, &self.tables);
        let request = cx.ec2.modify_vpc_endpoint().vpc_endpoint_id(old.id());
        call!(cx, request.set_add_route_table_ids(add).set_remove_route_table_ids(remove)).map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let answer = call!(cx, cx.ec2.delete_vpc_endpoints().vpc_endpoint_ids(old.id()))?;
        // This call succeeds even when it fails, and lists what it left.
        answer.unsuccessful().iter().find_map(|item| item.error()).map_or(Ok(()), |error| {
            Err(Error::Refused {
                action: "ec2:DeleteVpcEndpoints".to_owned(),
                code: error.code.clone().unwrap_or_default(),
                message: error.message.clone().unwrap_or_default(),
            })
        })
    }
}
