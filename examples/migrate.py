"""Migrates a Deployment over gRPC, and follows the job. docs/api.md shows how to generate the client.

usage: GATEWAY=http://127.0.0.1:8080 TOKEN=... python migrate.py CLUSTER NAMESPACE DEPLOYMENT
"""

import os
import sys
import uuid
from urllib.parse import urlsplit

import grpc
from karmada.gateway.v1 import jobs_pb2, jobs_pb2_grpc, migrations_pb2, migrations_pb2_grpc


def connect(url: str) -> grpc.Channel:
    parts = urlsplit(url)
    if parts.scheme == "https":
        return grpc.secure_channel(parts.netloc, grpc.ssl_channel_credentials())
    return grpc.insecure_channel(parts.netloc)


def migrate(channel: grpc.Channel, token: str, cluster: str, namespace: str, deployment: str) -> jobs_pb2.Job:
    metadata = (("authorization", f"Bearer {token}"),)
    request = migrations_pb2.CreateMigrationRequest(
        clusters=[cluster],
        namespace=namespace,
        resources=[migrations_pb2.ResourceName(type="deploy", name=deployment)],
        # With this, sending the request again returns the same job.
        request_id=str(uuid.uuid4()),
    )
    job = migrations_pb2_grpc.MigrationServiceStub(channel).CreateMigration(request, metadata=metadata).job

    jobs = jobs_pb2_grpc.JobServiceStub(channel)
    for event in jobs.StreamJobEvents(jobs_pb2.StreamJobEventsRequest(id=job.id), metadata=metadata):
        print(f"{event.step or 'job':<7} {event.message}")
    ended: jobs_pb2.Job = jobs.GetJob(jobs_pb2.GetJobRequest(id=job.id), metadata=metadata)
    return ended


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        with connect(os.environ["GATEWAY"]) as channel:
            job = migrate(channel, os.environ["TOKEN"], *sys.argv[1:])
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")
    if job.state != jobs_pb2.JOB_STATE_SUCCEEDED:
        sys.exit(job.error.detail)


if __name__ == "__main__":
    main()
