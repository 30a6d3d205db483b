"""What gpuhold knows about one host. Shared by the Ansible modules and the node agent."""
