"""Synthetic GLUE entries, valid under the schemas."""

GLUE1 = """\
dn: GlueClusterUniqueID=farm,o=grid
objectClass: GlueClusterTop
objectClass: GlueCluster
GlueClusterUniqueID: farm

dn: GlueSubClusterUniqueID=small,GlueClusterUniqueID=farm,o=grid
objectClass: GlueClusterTop
objectClass: GlueSubCluster
objectClass: GlueHostMainMemory
objectClass: GlueHostApplicationSoftware
GlueSubClusterUniqueID: small
GlueHostMainMemoryRAMSize: 2048
GlueHostApplicationSoftwareRunTimeEnvironment: MPICH

dn: GlueSubClusterUniqueID=large,GlueClusterUniqueID=farm,o=grid
objectClass: GlueClusterTop
objectClass: GlueSubCluster
objectClass: GlueHostMainMemory
GlueSubClusterUniqueID: large
GlueHostMainMemoryRAMSize: 65536

dn: GlueCEUniqueID=ce.example.org:8443/cream-slurm-long-enough-for-a-server-to-f
 old-the-line,o=grid
objectClass: GlueCETop
objectClass: GlueCE
objectClass: GlueCEState
objectClass: GlueCEAccessControlBase
objectClass: GlueKey
GlueCEUniqueID: ce.example.org:8443/cream-slurm-long-enough-for-a-server-to-fold-the-line
GlueForeignKey: GlueClusterUniqueID=farm
GlueCEStateStatus: Production
GlueCEStateEstimatedResponseTime: 300
GlueCEAccessControlBaseRule: VO:cms
GlueCEAccessControlBaseRule: VO:atlas
GlueCEAccessControlBaseRule: VO:lhcb
GlueCEAccessControlBaseRule: DENY:/cms/Role=banned

dn: GlueVOViewLocalID=cms,GlueCEUniqueID=ce.example.org:8443/cream-slurm-long-en
 ough-for-a-server-to-fold-the-line,o=grid
objectClass: GlueCETop
objectClass: GlueVOView
objectClass: GlueCEState
objectClass: GlueCEAccessControlBase
GlueVOViewLocalID: cms
GlueCEAccessControlBaseRule: VO:cms
GlueCEStateEstimatedResponseTime: 900

dn: GlueVOViewLocalID=lhcb,GlueCEUniqueID=ce.example.org:8443/cream-slurm-long-e
 nough-for-a-server-to-fold-the-line,o=grid
objectClass: GlueCETop
objectClass: GlueVOView
objectClass: GlueCEState
objectClass: GlueCEAccessControlBase
GlueVOViewLocalID: lhcb
GlueCEAccessControlBaseRule: VO:lhcb
GlueCEStateEstimatedResponseTime: 10

dn: GlueCEUniqueID=lone,o=grid
objectClass: GlueCETop
objectClass: GlueCE
objectClass: GlueCEState
objectClass: GlueCEAccessControlBase
GlueCEUniqueID: lone
GlueCEStateStatus: Production
GlueCEStateEstimatedResponseTime: 60
GlueCEAccessControlBaseRule: VO:atlas
"""
LONG = "ce.example.org:8443/cream-slurm-long-enough-for-a-server-to-fold-the-line"

GLUE2 = """\
dn: GLUE2ServiceID=arc,o=glue
objectClass: GLUE2Service
objectClass: GLUE2ComputingService
GLUE2ServiceID: arc
GLUE2ServiceType: org.nordugrid.arex
GLUE2ServiceQualityLevel: production
GLUE2ServiceAdminDomainForeignKey: example.org

dn: GLUE2ManagerID=lrms,GLUE2ServiceID=arc,o=glue
objectClass: GLUE2Manager
objectClass: GLUE2ComputingManager
GLUE2ManagerID: lrms
GLUE2ManagerProductName: slurm
GLUE2ManagerServiceForeignKey: arc
GLUE2ComputingManagerComputingServiceForeignKey: arc
GLUE2ComputingManagerTotalLogicalCPUs: 128

dn: GLUE2ResourceID=nodes,GLUE2ServiceID=arc,o=glue
objectClass: GLUE2Resource
objectClass: GLUE2ExecutionEnvironment
GLUE2ResourceID: nodes
GLUE2ResourceManagerForeignKey: lrms
GLUE2ExecutionEnvironmentComputingManagerForeignKey: lrms
GLUE2ExecutionEnvironmentPlatform: amd64
GLUE2ExecutionEnvironmentOSFamily: linux
GLUE2ExecutionEnvironmentConnectivityIn: FALSE
GLUE2ExecutionEnvironmentConnectivityOut: TRUE
GLUE2ExecutionEnvironmentMainMemorySize: 8192

dn: GLUE2ShareID=arc/grid,GLUE2ServiceID=arc,o=glue
objectClass: GLUE2Share
objectClass: GLUE2ComputingShare
GLUE2ShareID: arc/grid
GLUE2ShareServiceForeignKey: arc
GLUE2ComputingShareComputingServiceForeignKey: arc
GLUE2ComputingShareServingState: production
GLUE2ComputingShareMaxWallTime: 7200
GLUE2ComputingShareEstimatedAverageWaitingTime: 120

dn: GLUE2PolicyID=who,GLUE2ShareID=arc/grid,GLUE2ServiceID=arc,o=glue
objectClass: GLUE2Policy
objectClass: GLUE2MappingPolicy
GLUE2PolicyID: who
GLUE2PolicyScheme: basic
GLUE2PolicyRule: vo:cms
GLUE2PolicyUserDomainForeignKey: cms
GLUE2MappingPolicyShareForeignKey: arc/grid
"""
