import './styles/base.css';
import './styles/shell.css';
import './styles/runs.css';
import './styles/charts.css';
import './styles/phone.css';
import { createRoot } from 'react-dom/client';
import { App } from './shell/app.js';

const root = document.getElementById('root');
if (root) createRoot(root).render(<App />);
