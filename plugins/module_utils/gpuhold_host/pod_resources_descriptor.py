"""Generated from proto/pod_resources.proto by proto/generate.py. Do not edit."""

# fmt: off
FILE_DESCRIPTOR_SET = (
    b'\n\xe2\x05\n\x13pod_resources.proto\x12\x02v1"\x19\n\x17ListPodResources'
    b'Request"Q\n\x18ListPodResourcesResponse\x125\n\rpod_resou'
    b'rces\x18\x01 \x03(\x0b2\x10.v1.PodResourcesR\x0cpodResources"\x1d\n\x1bAl'
    b'locatableResourcesRequest"N\n\x1cAllocatableResource'
    b'sResponse\x12.\n\x07devices\x18\x01 \x03(\x0b2\x14.v1.ContainerDevices'
    b'R\x07devices"x\n\x0cPodResources\x12\x12\n\x04name\x18\x01 \x01(\tR\x04name\x12\x1c\n'
    b'\tnamespace\x18\x02 \x01(\tR\tnamespace\x126\n\ncontainers\x18\x03 \x03(\x0b2'
    b'\x16.v1.ContainerResourcesR\ncontainers"X\n\x12Container'
    b'Resources\x12\x12\n\x04name\x18\x01 \x01(\tR\x04name\x12.\n\x07devices\x18\x02 \x03(\x0b2\x14'
    b'.v1.ContainerDevicesR\x07devices"V\n\x10ContainerDevice'
    b's\x12#\n\rresource_name\x18\x01 \x01(\tR\x0cresourceName\x12\x1d\n\ndevice'
    b'_ids\x18\x02 \x03(\tR\tdeviceIds2\xb5\x01\n\x12PodResourcesLister\x12A\n\x04'
    b'List\x12\x1b.v1.ListPodResourcesRequest\x1a\x1c.v1.ListPodRe'
    b'sourcesResponse\x12\\\n\x17GetAllocatableResources\x12\x1f.v1.'
    b'AllocatableResourcesRequest\x1a .v1.AllocatableReso'
    b'urcesResponseb\x06proto3'
)
