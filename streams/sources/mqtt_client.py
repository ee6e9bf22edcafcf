"""aiomqtt's client, corrected through its private attributes and paho's client beneath it."""

from typing import Any

import aiomqtt


class MqttClient(aiomqtt.Client):
    """aiomqtt acknowledges on receipt, and takes a refused publication for a success."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.refusals: list[object] = []
        self._client.manual_ack_set(True)
        # Or asyncio would log a lost connection, which is raised too, as never retrieved.
        self._disconnected.add_done_callback(lambda end: end.cancelled() or end.exception())

    def acknowledge(self, message: aiomqtt.Message) -> None:
        self._client.ack(message.mid, message.qos)

    def _on_publish(self, client: Any, data: Any, mid: int, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self.refusals.append(reason)
        super()._on_publish(client, data, mid, reason, properties)
