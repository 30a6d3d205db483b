"""Every label, annotation, finalizer, phase and reason."""

from enum import Enum

GROUP = "gpu.cozystack.io"

CLAIM_FINALIZER = f"{GROUP}/claim-protection"
CLASS_FINALIZER = f"{GROUP}/class-protection"
RESERVATION_FINALIZER = f"{GROUP}/reservation-protection"
# On an on-demand pod, from its ungating until its claims know its node and start.
BILLING_FINALIZER = f"{GROUP}/billing"
SCHEDULING_GATE = f"{GROUP}/claims"

REFERENCE_LABEL = f"{GROUP}/claim-reference"
TEMPLATE_LABEL = f"{GROUP}/template-claim"
# On a claim, it makes it a block of that reservation. On a pod, it chooses a reservation, or NO_RESERVATION.
RESERVATION_LABEL = f"{GROUP}/reservation"
NO_RESERVATION = "none"
CLASS_LABEL = f"{GROUP}/class"
# On the template claims of a pod that the scheduler places.
ON_DEMAND_LABEL = f"{GROUP}/on-demand"
# On a Node that the agent's DaemonSet avoids: "systemd" or "none".
AGENT_LABEL = f"{GROUP}/agent"
VGPU_LABEL = "namespace.cozystack.io/vgpu"
# virt-handler keeps it on its node, and every launcher selects it.
VM_NODE_LABEL = "kubevirt.io/schedulable"
MONITOR_LABEL = "workloads.cozystack.io/monitor"

CLAIMS_ANNOTATION = f"{GROUP}/claims"
CONTAINER_ANNOTATION = f"{GROUP}/container"
WAIT_ANNOTATION = f"{GROUP}/wait"
# The pod webhook puts the VMI's UID here when virt-controller made the pod. Owners and labels can be forged.
LAUNCHER_ANNOTATION = f"{GROUP}/launcher-of"
# On a VM whose VMI was refused. Any change to a VM makes KubeVirt try again at once.
WOKEN_ANNOTATION = f"{GROUP}/woken"
# On template claims, because an owner reference can be stripped.
CONSUMER_UID_ANNOTATION = f"{GROUP}/consumer-uid"
CONSUMER_KIND_ANNOTATION = f"{GROUP}/consumer-kind"
CONTROLLER_UID_ANNOTATION = f"{GROUP}/controller-uid"
# On a block: the batch in which it was ordered.
BATCH_ANNOTATION = f"{GROUP}/batch"
# On a pod, so that a copy of it can be freed of what we added: the pin, and the label and annotation of a consumer.
PINNED_ANNOTATION = f"{GROUP}/pinned-to"
ADDED_CLAIMS_ANNOTATION = f"{GROUP}/added-claims"
# Velero puts this on all that it restores.
RESTORE_LABEL = "velero.io/restore-name"
# On a claim or a reservation, until `kubectl gpu import` has written its status and blocks. It has the former UID.
IMPORT_ANNOTATION = f"{GROUP}/importing"
# On a Node: those of KEEP_NODE_ANNOTATIONS that the binder set, and so may remove.
OWN_ANNOTATIONS = f"{GROUP}/own-annotations"
KEEP_NODE_ANNOTATIONS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
# On a Node, by an administrator. The second makes the end of a maintenance leave an earlier cordon in place.
MAINTENANCE_ANNOTATION = f"{GROUP}/maintenance-until"
CORDONED_BEFORE_ANNOTATION = f"{GROUP}/cordoned-before-maintenance"
# On a Node, by the playbook: the cards and units that it must have again.
EXPECTED_ANNOTATION = f"{GROUP}/expected-after-maintenance"

# As the Ansible role labels what it installs. Uninstalling finds objects by them.
OWN_LABELS = {"app.kubernetes.io/name": "gpu-binder", "app.kubernetes.io/part-of": "gpuhold"}
LEASE_NAME = "gpu-binder"
WEBHOOKS_NAME = "gpuhold"
SETTINGS_NAME = "cluster"
ACCOUNT_NAME = "gpuhold"
SETTINGS_COPY_NAME = "cozystack-gpu-settings"
MONITOR_NAME = "gpu-claims"
SPOT_PRIORITY_CLASS = "gpuhold-spot"

# What becomes of a GPU request that names no claim and draws on no reservation.
ALLOWED, FORBIDDEN, ON_DEMAND = "allowed", "forbidden", "on-demand"

TOTAL = "total"
MAX_UNITS = 1024
# How much of its line a class's status shows.
PLACES_SHOWN = 100
SPOT_GRACE_SECONDS = 30
MAX_NAME_LENGTH = 253

WAITING = "Waiting"
READY = "Ready"
LOST_CAPACITY = "LostCapacity"
NAME_CONFLICT = "ResourceNameConflict"
NAME_NOT_PERMITTED = "ResourceNameNotPermitted"
MIXED_HARDWARE = "MixedHardware"
# Reasons for Ready to be False.
BLOCKS_LOST = "BlocksLost"
CARD_FAILED = "CardFailed"


class Phase(str, Enum):
    PENDING = "Pending"
    BOUND = "Bound"
    ATTACHED = "Attached"
    LOST = "Lost"
    EXPIRED = "Expired"


class Reason(str, Enum):
    """Why a claim or its consumer waits."""

    CLASS_NOT_FOUND = "ClassNotFound"
    CLASS_DELETED = "ClassDeleted"
    MAX_COUNT = "MaxCount"
    NOT_ENTITLED = "NotEntitled"
    BUDGET = "Budget"
    RAW_KEY = "RawKey"
    BUDGETS_UNAVAILABLE = "BudgetsUnavailable"
    CAPACITY = "Capacity"
    CORDONED = "Cordoned"
    DISPLACED = "Displaced"
    CLAIM_MISSING = "ClaimMissing"
    CLAIM_IN_USE = "ClaimInUse"
    NAME_TAKEN = "NameTaken"
    NODE_AFFINITY = "NodeAffinity"
    NODE_REJECTED = "NodeRejected"
    REQUEST_MISMATCH = "RequestMismatch"
    OTHER_GATE = "OtherGate"
    VOLUME_MISSING = "VolumeMissing"
    DISABLED = "Disabled"
    SHARES_DISABLED = "SharesDisabled"
    NAME_TOO_LONG = "NameTooLong"
    UNSCHEDULABLE = "Unschedulable"
    EXPIRED = "Expired"
    SUSPENDED = "Suspended"
    OUT_OF_HOURS = "OutOfHours"
    MAX_DURATION = "MaxDuration"
    MAX_ADVANCE = "MaxAdvance"
    BOOKED = "Booked"
    BOOKING_AT_RISK = "BookingAtRisk"
