---
argument_specs:
  main:
    short_description: Maintain GPU hosts without losing their holds
    description:
      - Previews, begins the maintenance, drains, runs your tasks, waits until every card is back and offered, and ends it.
      - Takes out all the hosts of the play's batch together, so give the play a C(serial).
    options:
      maintenance_kubeconfig:
        description: A kubeconfig's path or content. By default C(gpu_kubeconfig), else the usual places.
        type: raw
      maintenance_context:
        description: The kubeconfig context. By default C(gpu_context), else the current one.
        type: str
      maintenance_tasks:
        description: The file of tasks to run on each drained host. A relative path starts where Ansible was started.
        type: str
        default: ""
      maintenance_duration:
        description: For how long each host's holds are safe, from when its turn comes.
        type: str
        default: 2h
      maintenance_id:
        description: A name for this piece of work. Hosts that have finished it are skipped.
        type: str
        default: ""
      maintenance_force:
        description: Also evict pods that no controller would make again.
        type: bool
        default: false
      maintenance_delete_emptydir_data:
        description: Also evict pods with C(emptyDir) volumes, as KubeVirt's VMs have.
        type: bool
        default: false
      maintenance_drain_timeout:
        description: Seconds to wait for a host's pods to end.
        type: int
        default: 600
      maintenance_return_timeout:
        description: Seconds to wait after your tasks, for each of the host, its cards and its Node.
        type: int
        default: 600
      maintenance_expected:
        description: What a host must have afterwards if that is meant to change, as in O(gpuhold.k8s.gpu_maintenance#module:expected).
        type: dict
        default: {}
      maintenance_ask_host:
        description: Count the cards on the host itself. Turn it off where Ansible cannot log in, as on Talos.
        type: bool
        default: true
