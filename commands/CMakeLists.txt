tacit_layer(tacit_commands FOLDERS report PUBLIC tacit_methods)
