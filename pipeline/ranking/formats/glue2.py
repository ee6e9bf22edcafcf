"""GLUE 2: each computing share is a CE, under its own names and under GLUE 1.3's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.ranking.events import PLACEHOLDERS, in_minutes
from pipeline.ranking.formats.entries import LdifEntry, link

CLASSES = (
    "GLUE2ComputingShare",
    "GLUE2ComputingManager",
    "GLUE2MappingPolicy",
    "GLUE2ExecutionEnvironment",
    "GLUE2ApplicationEnvironment",
)

_SHARE = {
    "MappingQueue": "GlueCEName",
    "EstimatedAverageWaitingTime": "GlueCEStateEstimatedResponseTime",
    "EstimatedWorstWaitingTime": "GlueCEStateWorstResponseTime",
    "FreeSlots": "GlueCEStateFreeJobSlots",
    "TotalJobs": "GlueCEStateTotalJobs",
    "RunningJobs": "GlueCEStateRunningJobs",
    "WaitingJobs": "GlueCEStateWaitingJobs",
    "MaxTotalJobs": "GlueCEPolicyMaxTotalJobs",
    "MaxRunningJobs": "GlueCEPolicyMaxRunningJobs",
    "MaxWaitingJobs": "GlueCEPolicyMaxWaitingJobs",
    "MaxSlotsPerJob": "GlueCEPolicyMaxSlotsPerJob",
}
_LIMITS = {"MaxWallTime": "GlueCEPolicyMaxWallClockTime", "MaxCPUTime": "GlueCEPolicyMaxCPUTime"}
_MANAGER = {
    "ManagerProductName": "GlueCEInfoLRMSType",
    "ManagerProductVersion": "GlueCEInfoLRMSVersion",
    "ComputingManagerTotalSlots": "GlueCEInfoTotalCPUs",
    "ComputingManagerTotalLogicalCPUs": "GlueCEInfoTotalCPUs",
}
_ENVIRONMENT = {
    "MainMemorySize": "GlueHostMainMemoryRAMSize",
    "VirtualMemorySize": "GlueHostMainMemoryVirtualSize",
    "LogicalCPUs": "GlueHostArchitectureSMPSize",
    "Platform": "GlueHostArchitecturePlatformType",
    "CPUVendor": "GlueHostProcessorVendor",
    "CPUModel": "GlueHostProcessorModel",
    "CPUClockSpeed": "GlueHostProcessorClockSpeed",
    "OSName": "GlueHostOperatingSystemName",
    "OSVersion": "GlueHostOperatingSystemRelease",
    "ConnectivityIn": "GlueHostNetworkAdapterInboundIP",
    "ConnectivityOut": "GlueHostNetworkAdapterOutboundIP",
}


def _renamed(entry: LdifEntry, prefix: str, names: Mapping[str, str]) -> dict[str, Any]:
    values = {name.lower(): value for name, value in entry.attributes().items()}
    found = ((new, values.get(f"glue2{prefix}{old}".lower())) for old, new in names.items())
    return {name: value for name, value in found if value is not None}


def _keys(entry: LdifEntry, target: str, *others: str) -> list[str]:
    """The ids that its foreign keys to a class give; or else its DN."""
    endings = tuple(f"{name}ForeignKey".lower() for name in (target, *others))
    keys = entry.every(*(name for name in entry.texts if name.endswith(endings)))
    return list(dict.fromkeys(link(key) for key in keys or entry.under(f"GLUE2{target}ID")))


def _pointing_at(entries: list[LdifEntry], *targets: str) -> defaultdict[str, list[LdifEntry]]:
    found = defaultdict(list)
    for entry in entries:
        for key in _keys(entry, *targets):
            found[key].append(entry)
    return found


def _environments(
    found: Mapping[str, list[LdifEntry]],
) -> dict[str, tuple[LdifEntry, dict[str, Any]]]:
    applications = found["glue2applicationenvironment"]
    installed = _pointing_at(applications, "Resource", "ExecutionEnvironment")
    unplaced = [one for one in applications if not _keys(one, "Resource", "ExecutionEnvironment")]
    everywhere = _pointing_at(unplaced, "Manager")
    environments = {}
    for entry in found["glue2executionenvironment"]:
        key = link(entry.id("GLUE2ResourceID"))
        software = installed[key] + [one for m in _keys(entry, "Manager") for one in everywhere[m]]
        names = {
            name for one in software for name in one.every("GLUE2ApplicationEnvironmentAppName")
        }
        kind = entry.attributes() | _renamed(entry, "ExecutionEnvironment", _ENVIRONMENT)
        kind["GlueHostApplicationSoftwareRunTimeEnvironment"] = sorted(names)
        environments[key] = entry, kind
    return environments


def _of_share(share: LdifEntry) -> dict[str, Any]:
    attributes = share.attributes() | _renamed(share, "ComputingShare", _SHARE)
    if status := share.first("GLUE2ComputingShareServingState"):
        attributes["GlueCEStateStatus"] = status.capitalize()
    if "GlueCEStateFreeJobSlots" in attributes:
        attributes["GlueCEStateFreeCPUs"] = attributes["GlueCEStateFreeJobSlots"]
    for name, seconds in _renamed(share, "ComputingShare", _LIMITS).items():
        known = isinstance(seconds, int | float) and seconds not in PLACEHOLDERS
        attributes[name] = in_minutes(seconds) if known else seconds
    return attributes


def ces(found: Mapping[str, list[LdifEntry]]) -> Iterator[tuple[LdifEntry, dict[str, Any]]]:
    managers = _pointing_at(found["glue2computingmanager"], "Service")
    policies = _pointing_at(found["glue2mappingpolicy"], "Share")
    environments = _environments(found)
    served: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for key, (entry, _) in environments.items():
        for owner in ("Service", "Manager"):
            for id_ in _keys(entry, owner):
                served[owner, id_].add(key)
    for share in found["glue2computingshare"]:
        id_, attributes, nearby = share.id("GLUE2ShareID"), _of_share(share), set()
        for service in _keys(share, "Service"):
            nearby |= served["Service", service]
            for manager in managers[service]:
                attributes |= _renamed(manager, "", _MANAGER)
                nearby |= served["Manager", link(manager.id("GLUE2ManagerID"))]
        if rules := {rule for one in policies[link(id_)] for rule in one.every("GLUE2PolicyRule")}:
            attributes["GlueCEAccessControlBaseRule"] = sorted(rules)
        keys = _keys(share, "Resource", "ExecutionEnvironment") or nearby
        fields = {
            "ce": id_,
            "queue": share.first("GLUE2ComputingShareMappingQueue"),
            "attributes": attributes,
            "subclusters": [environments[key][1] for key in sorted(keys) if key in environments],
        }
        yield share, fields
