"""What the Python SDK's example does not show. TestSDKs runs it."""

import os
import unittest

import windlass

client = windlass.Client(os.environ["SERVER"], os.environ["TOKEN"])
parent = "projects/python/locations/us-central1-a"
small: windlass.models.Cluster = {"nodePools": {"web": {"nodeCount": 1}}}


class Checks(unittest.TestCase):
    def test_refusal(self) -> None:
        with self.assertRaises(windlass.WindlassError) as raised:
            client.get_cluster(f"{parent}/clusters/absent", view="BASIC")
        self.assertEqual((raised.exception.code, raised.exception.reason), (5, "NOT_FOUND"))

    def test_failed_operation(self) -> None:
        operation = client.create_cluster(parent, {**small, "spec": {"initialClusterVersion": "1.999"}}, cluster_id="failing")
        with self.assertRaisesRegex(windlass.WindlassError, "1.999"):
            client.wait(operation, timeout=180)

    def test_preview_watch_and_timeout(self) -> None:
        name = f"{parent}/clusters/watched"
        self.assertTrue(client.update_cluster(name, small, allow_missing=True, validate_only=True)["metadata"]["plan"]["actions"])
        client.wait(client.create_cluster(parent, small, cluster_id="watched"))
        self.assertEqual(next(client.watch_events(name))["reason"], "CREATE_CLUSTER")
        client.wait(client.pause(name))
        with self.assertRaises(TimeoutError):
            client.wait(client.rotate(f"{name}/nodePools/web"), timeout=0.2)

    def test_token_stays_secret(self) -> None:
        # Making a client opens no connection.
        self.assertRaisesRegex(ValueError, "unencrypted", windlass.Client, "http://elsewhere.invalid", "token")
        self.assertRaisesRegex(ValueError, "one word", windlass.Client, os.environ["SERVER"], "to\nken")


unittest.main()
