"""The Partition view: a lane for each device, with the Sends and Recvs between them."""
