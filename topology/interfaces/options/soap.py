"""The options of `soap` queues."""

from typing import Annotated

from topology.interfaces import option_types as types
from topology.interfaces.options.endpoints import EndpointOptions
from topology.interfaces.options.requests import RequestOptions


class SoapInOptions(EndpointOptions):
    """The options of an incoming `soap` queue."""

    wsdl: types.WsdlFile = None


class SoapOutOptions(RequestOptions):
    """The options of an outgoing `soap` queue."""

    action: types.Text = ""
    version: Annotated[str, types.one_of({"1.1": "1.1", "1.2": "1.2"})] = "1.1"
