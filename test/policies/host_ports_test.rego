package scheduler.host_ports_test

import data.scheduler.host_ports

_port(ip, protocol, port) := {"ip": ip, "protocol": protocol, "port": port}

test_applies_only_with_host_ports if {
	host_ports.applies with input.host_ports as [_port("0.0.0.0", "TCP", 80)]
	not host_ports.applies with input.host_ports as []
}

test_clashes if {
	every ips in [["10.0.0.1", "10.0.0.1"], ["0.0.0.0", "10.0.0.1"], ["10.0.0.1", "0.0.0.0"]] {
		given := {"host_ports": [_port(ips[0], "TCP", 80)], "used_ports": [_port(ips[1], "TCP", 80)]}
		host_ports.deny == {"node(s) didn't have free ports for the requested pod ports"} with input as given
	}
}

test_other_address_protocol_or_port_passes if {
	count(host_ports.deny) == 0 with input as {
		"host_ports": [_port("10.0.0.1", "TCP", 80)],
		"used_ports": [_port("10.0.0.2", "TCP", 80), _port("10.0.0.1", "UDP", 80), _port("10.0.0.1", "TCP", 81)],
	}
}

test_missing_input_passes if count(host_ports.deny) == 0 with input as {}
